package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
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
