// Package write holds what writing behind and writing through share: checking a write against
// its table, making changes in MySQL, and finding the process that must take a write.
package write

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/source"
)

// Command is a kind of write, by its name in the gateway.
type Command string

// The commands.
const (
	Set     Command = "SET"     // a JSON object: insert the row, or set the columns given
	Patch   Command = "PATCH"   // the same, for a row that must exist
	HSet    Command = "HSET"    // columns and their texts
	HIncrBy Command = "HINCRBY" // a column and a whole number
	Del     Command = "DEL"
)

// Request is a write as a client asks for it.
type Request struct {
	Cache   *config.Cache
	Key     string
	Command Command
	Args    []string
	ID      string // if not empty, another request with this ID and key is answered and not made
}

// Result is the answer to a Request.
type Result struct {
	N   int64 // what Redis would answer: the new value, the fields added, or the rows deleted
	Err error
}

// The kinds of error. Only after one of no kind may the write have been made.
var (
	ErrInvalid     = errors.New("invalid write")
	ErrBelowMin    = errors.New("below the minimum")
	ErrNoRow       = errors.New("no such row")
	ErrFull        = errors.New("the write buffer is full")
	ErrUnavailable = errors.New("unavailable")
	ErrNotOwner    = errors.New("this process does not own the write buffer")
)

// kinds lists the errors that keep their kind when they are forwarded.
var kinds = []error{ErrInvalid, ErrBelowMin, ErrNoRow, ErrFull, ErrUnavailable, ErrNotOwner}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// Unavailable says that something was not done, for a cause that may pass. An error that has a kind keeps it.
func Unavailable(cause error) error {
	if hasKind(cause) {
		return cause
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, cause)
}

func hasKind(err error) bool {
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

// parseError undoes the Error method of an error that begins with its kind.
func parseError(text string) error {
	for _, kind := range append([]error{source.ErrBusy}, kinds...) {
		if rest, ok := strings.CutPrefix(text, kind.Error()); ok {
			return fmt.Errorf("%w%s", kind, rest)
		}
	}
	return errors.New(text)
}
