package secret

import "strings"

// URL hides the user name, password and query values of a URL. It accepts malformed ones.
func URL(url string) string {
	scheme, rest := "", url
	if i := strings.Index(url, "://"); i >= 0 {
		scheme, rest = url[:i+3], url[i+3:]
	}
	// A password may hold an unescaped slash, so an @ in the path counts when a colon precedes that slash.
	authority, _, _ := strings.Cut(rest, "/")
	if at := strings.LastIndex(rest, "@"); at >= 0 && strings.ContainsAny(authority, ":@") {
		rest = Mask + rest[at:]
	}
	rest, query, found := strings.Cut(rest, "?")
	if !found {
		return scheme + rest
	}
	fields := strings.Split(query, "&")
	for i, field := range fields {
		if field != "" {
			fields[i] = Header(field)
		}
	}
	return scheme + rest + "?" + strings.Join(fields, "&")
}

// Header hides the value of a header written as NAME=VALUE or NAME: VALUE, whatever its name.
func Header(header string) string {
	if i := strings.IndexAny(header, "=:"); i >= 0 && strings.Trim(header[i:], "=") != "" {
		return header[:i+1] + Mask
	}
	return Mask
}

// FlagValue returns what may be shown of the value of a flag, which is named with or without its dashes.
func FlagValue(flag, value string) string {
	flag = "--" + strings.TrimLeft(flag, "-")
	switch {
	case value == "":
		return ""
	case strings.HasSuffix(flag, "_header") && (strings.HasPrefix(flag, "--remote") || strings.HasPrefix(flag, "--bes")):
		return Header(value)
	case HoldsValue(flag):
		return Mask
	case flag == "--remote_cache" || flag == "--remote_executor" || flag == "--bes_backend":
		return URL(value) // these may lack a scheme
	}
	// As in --test_env=NAME=VALUE, where the value runs to the end, spaces and all.
	if name, inner, ok := strings.Cut(value, "="); ok && strings.TrimFunc(name, isNameRune) == "" && !namesAFile(flag) {
		return Text(name) + "=" + Value(name, inner)
	}
	return Text(value)
}

// Flag returns what may be shown of one word of a command line.
func Flag(word string) string {
	flag, value, ok := strings.Cut(word, "=")
	switch {
	case !ok || strings.TrimFunc(flag, isNameRune) != "":
		return Text(word)
	case strings.HasPrefix(flag, "-"):
		return flag + "=" + FlagValue(flag, value)
	}
	return Text(flag) + "=" + Value(flag, value)
}

// Args returns what may be shown of a command line, where a flag's value may be the next word.
func Args(args []string) []string {
	shown := make([]string, len(args))
	for i, word := range args {
		if i > 0 && strings.HasPrefix(args[i-1], "--") && !strings.Contains(args[i-1], "=") && !strings.HasPrefix(word, "-") {
			shown[i] = FlagValue(args[i-1], word)
		} else {
			shown[i] = Flag(word)
		}
	}
	return shown
}
