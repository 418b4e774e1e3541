package config

import "fmt"

// CompileCacheOff as Settings.CompileCache leaves a command's compiles alone.
const CompileCacheOff = "off"

func parseCompileCache(text string) (string, error) {
	switch text {
	case "auto":
		return "", nil
	case "ccache", "sccache", CompileCacheOff:
		return text, nil
	}
	return "", fmt.Errorf("%q is none of auto, ccache, sccache and off", text)
}
