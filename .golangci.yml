version: "2"
run:
  allow-parallel-runners: true
linters:
  default: standard
  enable: [bodyclose, errorlint, misspell, nolintlint, revive, unconvert, unparam]
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
  exclusions:
    generated: lax
    rules:
      # A deferred close only frees a descriptor. Writers check Close where they finish.
      - linters: [errcheck]
        source: '^\s*defer \S+\.Close\('
formatters:
  enable: [gofumpt]
  settings:
    gofumpt:
      module-path: gpushard
