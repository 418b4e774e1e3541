package fingerprint

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"

	"gpushard/internal/base/secret"
)

const (
	// A shorter value is a switch, such as USE_KEY=1, and no secret.
	minSecretBytes = 3
	maxSecrets     = 10_000
)

// secrets are the values that a build holds under a secret name. They are hidden under every other
// name too, however harmless they look there.
type secrets struct {
	values map[string]bool
	// replacer is made on first use.
	replacer *strings.Replacer
}

func (s *secrets) add(value string) {
	value = strings.Trim(value, `"'();`)
	isSwitch := slices.Contains([]string{"true", "false", "yes", "off", "none", "auto"}, strings.ToLower(value))
	if len(value) < minSecretBytes || isSwitch || s.values[value] || len(s.values) == maxSecrets {
		return
	}
	if s.values == nil {
		s.values = map[string]bool{}
	}
	s.values[value], s.replacer = true, nil
}

// findInEntries notes the secrets in variables and options, each given as NAME=VALUE.
func (s *secrets) findInEntries(entries []string) {
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		s.findInValue(name, value)
		if inner, value, ok := strings.Cut(value, "="); ok && strings.HasSuffix(name, "_env") {
			s.findInValue(inner, value)
		}
	}
}

// findInValue notes the secrets in a variable, property or option.
func (s *secrets) findInValue(name, value string) {
	if strings.HasSuffix(name, "_header") {
		_, value, _ = strings.Cut(value, "=")
	} else if !secret.HoldsValue(name) {
		guarded := false
		for word := range strings.FieldsSeq(value) {
			s.findInWord(word, guarded)
			guarded = guardsNext(word)
		}
		return
	}
	s.add(value)
	if scheme, token, ok := strings.Cut(value, " "); ok && guardsNext(scheme) {
		s.add(token)
	}
}

// findInWord notes the secret in a word such as -DAPI_KEY=x or https://me:x@host, or in a guarded one.
func (s *secrets) findInWord(word string, guarded bool) {
	if guarded && !guardsNext(word) && !strings.HasPrefix(word, "-") {
		s.add(word)
	}
	for rest := word; ; {
		name, value, ok := strings.Cut(rest, "=")
		if !ok {
			break
		}
		if secret.IsName(strings.TrimPrefix(name, "-D")) {
			s.add(value)
			break
		}
		rest = value
	}
	if _, rest, ok := strings.Cut(word, "://"); ok {
		if address, err := url.Parse("//" + rest); err == nil {
			password, _ := address.User.Password()
			s.add(password)
		}
	}
}

// hide replaces the secrets in a text. A short one counts only as a whole value, since it may well
// occur inside other words by chance.
func (s *secrets) hide(text string) string {
	if len(s.values) == 0 {
		return text
	}
	if s.replacer == nil {
		var pairs []string
		longestFirst := func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) }
		for _, value := range slices.SortedFunc(maps.Keys(s.values), longestFirst) {
			if len(value) > maxShortWord {
				pairs = append(pairs, value, Hide(value))
			}
		}
		s.replacer = strings.NewReplacer(pairs...)
	}
	start := strings.LastIndexByte(text, '=') + 1
	if value := strings.Trim(text[start:], `"'();`); s.values[value] {
		text = text[:start] + strings.Replace(text[start:], value, Hide(value), 1)
	}
	return s.replacer.Replace(text)
}

// HideSecretsOf hides, all through the build, the secrets among some NAME=VALUE entries that no log
// shows, such as Bazel's options and its caller's variables.
func (b *Build) HideSecretsOf(entries []string) {
	known := len(b.secrets.values)
	if b.secrets.findInEntries(entries); len(b.secrets.values) > known {
		b.conceal(b.Actions)
		b.concealFacts(&b.Facts)
	}
}

// HideInCommand hides, in the values of a command's flags, the secrets among Bazel's options, each
// given as --NAME=VALUE. Labels stay, since a rerun needs them and every report has them anyway.
func HideInCommand(words, options []string) []string {
	var known secrets
	known.findInEntries(options)
	shown := slices.Clone(words)
	for i, word := range words {
		if flag, value, ok := strings.Cut(word, "="); ok {
			shown[i] = flag + "=" + known.hide(value)
		} else if i > 0 && words[i-1] == "--test_arg" {
			shown[i] = known.hide(word)
		}
	}
	return shown
}

// conceal gives the actions commands, variables and properties in which the secrets are hidden.
// Nothing refers to the earlier entries afterwards, so they are not stored.
func (b *Build) conceal(lists ...[]Action) {
	if len(b.secrets.values) == 0 {
		return
	}
	// A list's members come before it, so one pass in order is enough.
	concealed := make([]Ref, b.Len())
	var members []Ref
	for ref := Ref(1); int(ref) < len(concealed); ref++ {
		concealed[ref] = ref
		switch entry := b.entry(ref); entry[0] {
		case kindText:
			if text := b.Text(ref); !strings.HasPrefix(text, "bazel-out/") {
				if hidden := b.secrets.hide(text); hidden != text {
					concealed[ref] = b.addText(hidden)
				}
			}
		case kindList:
			changed := false
			members = members[:0]
			for member := range b.Members(ref) {
				members, changed = append(members, concealed[member]), changed || concealed[member] != member
			}
			if changed {
				concealed[ref] = b.addList(members)
			}
		}
	}
	for _, actions := range lists {
		for i := range actions {
			a := &actions[i]
			a.Args, a.Env, a.Platform = concealed[a.Args], concealed[a.Env], concealed[a.Platform]
		}
	}
}

func (b *Build) concealFacts(facts *Facts) {
	for _, fields := range append(slices.Collect(maps.Values(facts.Contents)), facts.Host, facts.OtherHost) {
		for name, value := range fields {
			fields[name] = b.secrets.hide(value)
		}
	}
	if facts.Setup != nil {
		for i, option := range facts.Setup.Options {
			name, value, _ := strings.Cut(option, "=")
			facts.Setup.Options[i] = name + "=" + b.secrets.hide(value)
		}
	}
}
