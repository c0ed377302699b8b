package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Sections is a set of the parts of the file that a process uses. The others
// are read as far as they can be: they may name variables that are not set and
// certificates that are not there.
type Sections uint

// The sections. The name and the caches are always used.
const (
	UseMySQL Sections = 1 << iota
	UseRedis
	UseKafka
	UseGateway // to serve it
	UseConsole // listen and console
	UseDataDir // data_dir and buffer
	UseWarm    // each cache's warm

	UseAll Sections = 1<<iota - 1
)

const maxFileSize = 1 << 20

// Error is a fault in the configuration. It never holds a secret.
type Error struct {
	File    string
	Line    int // 0 if the fault is not on one line
	Message string
}

func (e *Error) Error() string {
	switch {
	case e.File != "" && e.Line > 0:
		return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Message)
	case e.File != "":
		return e.File + ": " + e.Message
	case e.Line > 0:
		return fmt.Sprintf("line %d: %s", e.Line, e.Message)
	}
	return e.Message
}

// Load reads a file. Paths in it are relative to its folder. Every error is an *Error.
func Load(path string, use Sections) (*Config, error) {
	data, err := readFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, &Error{File: path, Message: "no such file; give the path of a configuration, or write one with `cachesync init --dsn DSN`"}
	} else if err != nil {
		return nil, &Error{File: path, Message: err.Error()}
	}
	return parse(data, path, use)
}

// Parse is Load for a file's contents. Paths are relative to the working directory.
func Parse(data []byte, use Sections) (*Config, error) { return parse(data, "", use) }

// readFile stops one byte past the limit. Its errors leave the path out, which
// may be a private key pasted in the wrong place.
func readFile(path string) (data []byte, err error) {
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, maxFileSize+1))
	}
	return data, errors.Unwrap(err)
}

func parse(data []byte, file string, use Sections) (*Config, error) {
	if len(data) > maxFileSize {
		return nil, &Error{File: file, Message: "the file is over the limit of 1 MiB; check that it is the configuration"}
	}
	root, fault := document(data)
	if fault != nil {
		fault.File = file
		return nil, fault
	}
	d := &decoder{file: file, dir: filepath.Dir(file), use: use, budget: 4 * maxFileSize}
	c := &Config{File: file}
	if err := c.decode(value{decoder: d, node: root, line: root.Line}); err != nil {
		return nil, err
	}
	return c, nil
}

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
