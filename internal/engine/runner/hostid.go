package runner

import (
	"crypto/sha256"
	"fmt"
	"os"
)

// hostID is the same for every container on one running kernel, whatever its host name.
func hostID() string {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(boot))
}
