package ninja

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

// Command is one entry of `ninja -t compdb`.
type Command struct {
	Line   string `json:"command"`
	Source string `json:"file"`
	Output string `json:"output"`
}

// ReadCommands streams the output of `ninja -t compdb`, which for a large project is hundreds of megabytes.
func ReadCommands(r io.Reader, each func(Command)) error {
	decoder := json.NewDecoder(r)
	_, err := decoder.Token()
	for err == nil && decoder.More() {
		var command Command
		if err = decoder.Decode(&command); err == nil {
			each(command)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot read ninja's list of commands: %w", err)
	}
	return nil
}

// Words splits the command where a shell would, and removes its quoting. It expands nothing.
func (c Command) Words() []string {
	if !strings.ContainsAny(c.Line, `"'\`) {
		return strings.Fields(c.Line)
	}
	var words []string
	var word []byte
	var quote byte
	for i := 0; i <= len(c.Line); i++ {
		switch {
		case i == len(c.Line) || c.Line[i] == ' ' && quote == 0:
			if len(word) > 0 {
				words, word = append(words, string(word)), word[:0]
			}
		case c.Line[i] == '\\' && quote != '\'' && i+1 < len(c.Line):
			i++
			word = append(word, c.Line[i])
		case quote == 0 && (c.Line[i] == '"' || c.Line[i] == '\''):
			quote = c.Line[i]
		case c.Line[i] == quote:
			quote = 0
		default:
			word = append(word, c.Line[i])
		}
	}
	return words
}
