package config

import (
	"strings"
	"time"

	"gpushard/internal/base/environ"
)

// Workaround changes the environment of the tests that it selects, until its cause is fixed.
type Workaround struct {
	Name string `json:"name"`
	Selector
	// Cases are globs over the names of a test's cases. None means the whole test.
	Cases     []string          `json:"cases,omitempty"`
	Env       map[string]string `json:"env,omitempty"`
	EnvAppend map[string]string `json:"env_append,omitempty"`
	Reason    string            `json:"reason"`
	// Expires is the last day on which the workaround is in date, as YYYY-MM-DD.
	Expires string `json:"expires"`
}

// Expired reports whether the workaround's last day has passed, in UTC.
func (w Workaround) Expired(now time.Time) bool {
	return now.UTC().Format(time.DateOnly) > w.Expires
}

func readWorkaround(t table) (w Workaround, err error) {
	if err = t.checkKeys([]string{"name", "match", "tags", "cases", "env", "env-append", "reason", "expires"}); err != nil {
		return w, err
	}
	for _, required := range []struct {
		key, example string
		value        *string
	}{
		{"name", `"scan-rewriter-crash"`, &w.Name},
		{"reason", `"what is broken, and where it is reported"`, &w.Reason},
		{"expires", "YYYY-MM-DD", &w.Expires},
	} {
		if *required.value, err = t.text(required.key); err != nil {
			return w, err
		}
		if strings.TrimSpace(*required.value) == "" {
			return w, t.errorf(required.key, "[[workaround]] needs %s; add %s = %s", required.key, required.key, required.example)
		}
	}
	day, _, _ := strings.Cut(strings.Replace(w.Expires, "T", " ", 1), " ")
	if _, err := time.Parse(time.DateOnly, day); err != nil {
		return w, t.errorf("expires", "expires: %q is not a date written as YYYY-MM-DD", w.Expires)
	}
	w.Expires = day
	if w.Selector, err = readSelector(t); err != nil {
		return w, err
	}
	if w.Cases, err = readCases(t); err != nil {
		return w, err
	}
	if w.Env, err = readVariables(t, "env"); err != nil {
		return w, err
	}
	if w.EnvAppend, err = readVariables(t, "env-append"); err != nil {
		return w, err
	}
	if len(w.Env)+len(w.EnvAppend) == 0 {
		return w, t.errorf("env", `workaround %q changes nothing; add env = { NAME = "value" } or env-append`, w.Name)
	}
	return w, nil
}

// readCases also takes googletest's form, in which colons part the patterns, and pytest's Class::case.
func readCases(t table) ([]string, error) {
	entries, err := t.list("cases")
	var cases []string
	for _, entry := range entries {
		cases = append(cases, strings.FieldsFunc(strings.ReplaceAll(entry, "::", "."), func(r rune) bool { return r == ':' })...)
	}
	if len(entries) > 0 && (len(cases) == 0 || strings.Contains(":"+strings.Join(cases, ":"), ":-")) {
		return nil, t.errorf("cases", "cases takes the names of the cases that need the workaround, with * and ?, and no negative pattern")
	}
	return cases, err
}

func readVariables(t table, key string) (map[string]string, error) {
	value, present := t.values[key]
	if !present {
		return nil, nil
	}
	values, ok := value.(map[string]any)
	if !ok {
		return nil, t.errorf(key, `%s takes a table such as { NAME = "value" }`, key)
	}
	variables := map[string]string{}
	for name, value := range values {
		text, ok := scalarText(value)
		if !ok || name == "" || strings.ContainsAny(name, "=\x00") || strings.ContainsRune(text, 0) {
			return nil, t.errorf(key, `%s: %q is not a variable with a single value, as in NAME = "value"`, key, name)
		}
		if strings.HasSuffix(name, "_VISIBLE_DEVICES") {
			return nil, t.errorf(key, "%s: %s would take a test outside its lease; use count in a [[test]] rule", key, name)
		}
		variables[name] = text
	}
	return variables, nil
}

// Trial is one run of the tests that a workaround affects, without it.
type Trial struct {
	Workaround string `json:"workaround"`
	// ID is new for each run. Tests file their verdicts under it, and it keeps Bazel from serving a cached one.
	ID string `json:"id"`
}

const trialVariable = "GPUSHARD_TRIAL"

// In returns an environment in which every front end runs the trial.
func (t Trial) In(env environ.Env) environ.Env {
	return env.With(trialVariable, t.ID+":"+t.Workaround)
}

func trialIn(env environ.Env) (Trial, bool) {
	id, workaround, ok := strings.Cut(env.Get(trialVariable), ":")
	return Trial{workaround, id}, ok
}
