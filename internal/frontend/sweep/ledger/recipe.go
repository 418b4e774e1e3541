package ledger

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

const (
	formatVersion = "v1"
	digestDigits  = 6
)

var recipeCell = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`v\d+(\+[0-9a-z.]+)*(-[0-9a-f]{6}){5}`) })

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
		parts = append(parts, Digest(text))
	}
	return Recipe(strings.Join(parts, "-"))
}

// Digest is what a row keeps of a command.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(strings.TrimSpace(text)))
	return hex.EncodeToString(sum[:digestDigits/2])
}

// Verifies reports whether the recipe has a --verify command.
func (r Recipe) Verifies() bool { return strings.Split(string(r), "-")[3] != Digest("") }

// SameHardware reports whether two recipes are for the same kind of GPU.
func (r Recipe) SameHardware(other Recipe) bool {
	return r[len(r)-digestDigits:] == other[len(other)-digestDigits:]
}

// Differences names the ingredients in which two recipes differ.
func (r Recipe) Differences(other Recipe) []string {
	ours, theirs := strings.Split(string(r), "-"), strings.Split(string(other), "-")
	var changed []string
	for i, name := range []string{"--compile command", "--run command", "--verify command", "--metric, --results or --not-applicable", "GPU architecture"} {
		if ours[i+1] != theirs[i+1] {
			changed = append(changed, name)
		}
	}
	return changed
}

// recipeText returns the row's recipe with marks after the version, for what has no column: a file
// must keep its columns to resume. They come before the digests, whose form shows that a cell is whole.
func (r Row) recipeText() string {
	version, digests, _ := strings.Cut(string(r.Recipe), "-")
	if r.Metric != nil && r.Metric.Unit == "" && !r.UnitUnknown {
		version += "+n"
	}
	if r.Batch.ID != "" {
		version += fmt.Sprintf("+b%s.%d", r.Batch.ID, r.Batch.Size)
	}
	if r.ConfirmDigest != "" {
		version += "+c" + r.ConfirmDigest
	}
	return version + "-" + digests
}

// parseRecipe undoes recipeText.
func (r *Row) parseRecipe(cell string) (noUnit bool, err error) {
	head, digests, _ := strings.Cut(cell, "-")
	marks := strings.Split(head, "+")
	unknown := func() error {
		return fmt.Errorf("its format is %.40q, and this gpushard reads %s; use the release that wrote it", head, formatVersion)
	}
	if marks[0] != formatVersion && strings.HasPrefix(head, "v") {
		return false, unknown()
	}
	if cell == "" || recipeCell().FindString(cell) != cell {
		return false, fmt.Errorf("%.80q is not a recipe", cell)
	}
	if r.Recipe = Recipe(cell); len(marks) > 1 {
		r.Recipe = Recipe(formatVersion + "-" + digests)
	}
	for _, mark := range marks[1:] {
		switch mark[0] {
		case 'n':
			noUnit = true
		case 'c':
			r.ConfirmDigest = mark[1:]
		case 'b':
			id, size, _ := strings.Cut(mark[1:], ".")
			r.Batch.ID = id
			if r.Batch.Size, err = strconv.Atoi(size); err != nil {
				return false, fmt.Errorf("%.80q is not a recipe", cell)
			}
		default:
			return false, unknown()
		}
	}
	return noUnit, nil
}
