package ledger

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
	"sync"
)

const (
	formatVersion = "v1"
	digestDigits  = 6
)

var recipeCell = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`v\d+(-[0-9a-f]{6}){5}`) })

// Recipe is the format version and a digest of each thing that decides a row's outcome. Every row
// carries its own, so the file stays a plain table, and can be sorted, copied or joined to another.
type Recipe string

// Ingredients are what a Recipe is made from.
type Ingredients struct {
	Compile, Run, Verify string
	// Judging is how output and exit codes are read, and Hardware describes the GPUs.
	Judging, Hardware string
}

// Recipe digests the ingredients.
func (i Ingredients) Recipe() Recipe {
	parts := []string{formatVersion}
	for _, text := range []string{i.Compile, i.Run, i.Verify, i.Judging, i.Hardware} {
		sum := sha256.Sum256([]byte(strings.TrimSpace(text)))
		parts = append(parts, hex.EncodeToString(sum[:digestDigits/2]))
	}
	return Recipe(strings.Join(parts, "-"))
}

// Differences names the ingredients in which two recipes differ.
func (r Recipe) Differences(other Recipe) []string {
	ours, theirs := strings.Split(string(r), "-"), strings.Split(string(other), "-")
	var changed []string
	for i, name := range []string{"--compile command", "--run command", "--verify command", "--metric or --not-applicable", "GPU architecture"} {
		if ours[i+1] != theirs[i+1] {
			changed = append(changed, name)
		}
	}
	return changed
}

func parseRecipe(cell string) (Recipe, error) {
	version, _, _ := strings.Cut(cell, "-")
	if version != formatVersion && strings.HasPrefix(version, "v") {
		return "", fmt.Errorf("its format is %.20q, and this gpushard reads %s; use the release that wrote it", version, formatVersion)
	}
	if cell == "" || recipeCell().FindString(cell) != cell {
		return "", fmt.Errorf("%.80q is not a recipe", cell)
	}
	return Recipe(cell), nil
}
