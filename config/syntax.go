package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// document returns the file's one document that is not empty.
func document(data []byte) (*yaml.Node, *Error) {
	var root *yaml.Node
	for documents := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var next yaml.Node
		switch err := documents.Decode(&next); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, &Error{Message: "the file is empty; it needs mysql, redis and caches, which `cachesync init --dsn DSN` writes"}
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(data, err)
		case len(next.Content) == 0 || isNull(next.Content[0]):
		case root != nil:
			return nil, &Error{Line: next.Line, Message: "a second YAML document starts here; remove the ---"}
		default:
			root = next.Content[0]
		}
	}
}

const (
	curlyQuotes     = "“”‘’„«»"
	curlyQuotesHint = `curly quotes are not quotes in YAML; retype them as " or '`
	oddSpaces       = "\u00a0\u2007\u202f\u3000\u200b\ufeff"
	oddSpacesHint   = "there is a no-break or invisible space here; retype it as a plain space"
)

// The usual causes of a line that is not YAML, most telling first.
var syntaxHints = []struct {
	line *regexp.Regexp
	hint string
}{
	{regexp.MustCompile(`^ *\t`), "the line is indented with a tab; use spaces"},
	{regexp.MustCompile("^\\s*```"), "this is a Markdown fence; remove the line"},
	{regexp.MustCompile(`^[^#]*[` + curlyQuotes + `]`), curlyQuotesHint},
	{regexp.MustCompile(`^[^#]+[` + oddSpaces + `]`), oddSpacesHint},
	{regexp.MustCompile(`^[^#"']*(:\s+\{[\w|]+\}\S|[\[{][^"']*[^\s"'\[{,]\{)`), `put a value that holds braces in quotes, as in key: "user:{id}" or password: "${PASSWORD}"`},
	{regexp.MustCompile("^[^#\"']*:\\s+[*&!%@`|>]\\S*"), "put a value that starts with one of * & ! % @ ` | > in quotes"},
	{regexp.MustCompile(`^\s*\w+:[^\s/]`), "put a space after the key's colon"},
	{regexp.MustCompile(`^[^#]*"[^"]*\\`), `a backslash between double quotes starts an escape; use 'single quotes'`},
}

// syntaxError never quotes the file, since the line may hold a password.
func syntaxError(data []byte, err error) *Error {
	var load *yaml.LoadError
	if !errors.As(err, &load) {
		return &Error{Message: "the file is not YAML"}
	}
	if load.Stage == yaml.ReaderStage {
		line := 1 + bytes.Count(data[:min(load.Mark.Index, len(data))], []byte("\n"))
		return &Error{Line: line, Message: load.Message + "; save the file as UTF-8 text"}
	}
	problem := load.Message
	if strings.Contains(problem, "anchor") {
		problem = "an alias or anchor that cannot be resolved"
	}
	// The parser may notice a fault only on the line after it, or at the end of what it was reading.
	lines := strings.Split(string(data), "\n")
	for _, line := range []int{load.Mark.Line, load.ContextMark.Line, load.Mark.Line - 1} {
		for _, h := range syntaxHints {
			if line >= 1 && line <= len(lines) && h.line.MatchString(lines[line-1]) {
				return &Error{Line: line, Message: "not valid YAML: " + h.hint}
			}
		}
	}
	if load.ContextMsg != "" {
		problem += fmt.Sprintf(" %s from line %d", load.ContextMsg, load.ContextMark.Line)
	}
	return &Error{Line: load.Mark.Line, Message: "not valid YAML: " + problem + `; check the indentation, close quotes and brackets, and quote a value that holds ": "`}
}
