package junit

import (
	"fmt"
	"os"

	"gpushard/internal/base/console"
)

// MaxFileSize is the largest JUnit file that is read.
const MaxFileSize = 512 << 20

// ReadFile returns the bytes of a JUnit file, refusing one over MaxFileSize or that is not a plain file.
func ReadFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a plain file", path)
	case info.Size() > MaxFileSize:
		return nil, fmt.Errorf("%s is over the limit of %s for a JUnit file", path, console.Size(MaxFileSize))
	}
	return os.ReadFile(path)
}
