// Package version names this release.
package version

// Number is the release's version, shown by --version and used for the release archive.
const Number = "0.2.0"
