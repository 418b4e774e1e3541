package config

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
)

func parseText(text string) (string, error) { return text, nil }

func parsePath(text string) (string, error) {
	if text == "" {
		return "", errors.New("the path is empty; name a directory")
	}
	return filepath.Abs(text)
}

func wholeNumber(least, most int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("%q is not a whole number from %d to %d", text, least, most)
		}
		return n, nil
	}
}

func parseCount(text string) (int, error) {
	if strings.EqualFold(strings.TrimSpace(text), "all") {
		return CountAll, nil
	}
	n, err := wholeNumber(0, maxCount)(text)
	if err != nil {
		return 0, fmt.Errorf(`%w, or "all"`, err)
	}
	return n, nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "1", "yes", "on":
		return true, nil
	case "false", "0", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}

// parseSize takes GB as GiB, as GPU makers and their tools do. A bare number is bytes, but one too
// small to be meant so is refused, since its writer had some other unit in mind.
func parseSize(text string) (uint64, error) {
	lower := strings.ToLower(strings.TrimSpace(text))
	digits := strings.TrimRight(lower, "kmgtib ")
	unit := strings.TrimSpace(lower[len(digits):])
	value, err := strconv.ParseFloat(digits, 64)
	power := 0
	if unit != "" && unit != "b" {
		power = strings.IndexByte("kmgt", unit[0]) + 1
		if suffix := unit[1:]; power == 0 || suffix != "" && suffix != "i" && suffix != "b" && suffix != "ib" {
			err = strconv.ErrSyntax
		}
	}
	value = math.Ldexp(value, 10*power)
	if err != nil || !(value >= 1 && value <= 1<<50) {
		return 0, fmt.Errorf("%q is not a size such as 512MiB or 20GiB", text)
	}
	if unit == "" && value < 1<<20 {
		return 0, fmt.Errorf("%q has no unit; write %sMiB or %sGiB", text, digits, digits)
	}
	return uint64(value), nil
}

// ParseDuration reads a duration such as 90s or 1h30m. A bare number is seconds.
func ParseDuration(text string) (time.Duration, error) {
	spelled := strings.ReplaceAll(text, " ", "")
	if _, err := strconv.ParseFloat(spelled, 64); err == nil {
		spelled += "s"
	}
	duration, err := time.ParseDuration(spelled)
	if err != nil || duration < 0 {
		return 0, fmt.Errorf("%q is not a duration such as 90s, 10m or 1h30m", text)
	}
	return duration, nil
}

// ParsePositiveDuration is ParseDuration that refuses zero.
func ParsePositiveDuration(text string) (time.Duration, error) {
	duration, err := ParseDuration(text)
	if err == nil && duration == 0 {
		err = fmt.Errorf("%q is no time at all; give a duration such as 30m", text)
	}
	return duration, err
}

// parseWait keeps an explicit zero, which means "do not wait", apart from the default of no limit.
func parseWait(text string) (time.Duration, error) {
	duration, err := ParseDuration(text)
	return max(duration, time.Nanosecond), err
}

// Nearest returns the choice that is spelled most like word.
func Nearest(word string, choices []string) string {
	word = strings.ToLower(word[:min(len(word), 64)])
	best, least := "", math.MaxInt
	for _, choice := range choices {
		distance := levenshtein.ComputeDistance(word, choice)
		if len(word) > 2 && strings.HasPrefix(choice, word) {
			distance = min(distance, 2) // an abbreviation
		}
		if distance < least {
			best, least = choice, distance
		}
	}
	return best
}
