package resp

import (
	"bytes"
	"errors"
	"fmt"
)

const longestLength = 18 // digits; more could overflow

// ErrHTTP says that the peer speaks HTTP. A web page can make a browser send a body of its choice to any
// port, so nothing after this may be taken for a request.
var ErrHTTP = errors.New("an HTTP request")

// ProtocolError says that a request is malformed or too large.
type ProtocolError struct{ Problem string }

func (e *ProtocolError) Error() string { return "Protocol error: " + e.Problem }

func malformed(format string, args ...any) error {
	return &ProtocolError{fmt.Sprintf(format, args...)}
}

func (l Limits) checkBytes(size int64) error {
	if size > int64(l.Bytes) {
		return malformed("a request is limited to %d bytes", l.Bytes)
	}
	return nil
}

func (l Limits) checkArgs(count int64) error {
	if count > int64(l.Args) {
		return malformed("a request is limited to %d arguments", l.Args)
	}
	return nil
}

// scan is how far a request has been checked, so that one that arrives in many pieces is read once.
type scan struct {
	end     int // of what has been checked
	count   int // of its arguments
	checked int // how many of them lie before end
	awaited int // where the argument that is arriving will end
}

// resume reports whether input begins with a whole request.
func (s *scan) resume(input []byte, limits Limits) (whole bool, err error) {
	if input[0] != '*' {
		return s.resumeInline(input, limits)
	}
	if s.end == 0 {
		count, size, err := length(input, '*')
		if size == 0 {
			return false, err
		}
		if err := limits.checkArgs(count); err != nil {
			return false, err
		}
		s.end, s.count = size, int(count)
	}
	for ; s.checked < s.count; s.checked++ {
		claimed, size, err := length(input[s.end:], '$')
		if size == 0 {
			return false, err
		}
		end := int64(s.end+size+len(crlf)) + claimed
		if err := limits.checkBytes(end); err != nil {
			return false, err
		}
		if s.awaited = int(end); s.awaited > len(input) {
			return false, nil
		}
		if string(input[end-2:end]) != crlf {
			return false, malformed("an argument is longer than its stated length")
		}
		s.end = s.awaited
	}
	return true, nil
}

// length reads a line such as "$12\r\n". Its size is 0 if it is wrong or has not all arrived.
func length(input []byte, mark byte) (n int64, size int, err error) {
	if len(input) > 0 && input[0] != mark {
		return 0, 0, malformed("expected %q, got %q", mark, input[0])
	}
	for i := 1; i < len(input); i++ {
		switch c := input[i]; {
		case '0' <= c && c <= '9' && i <= longestLength:
			n = 10*n + int64(c-'0')
		case c == '\r' && i+1 == len(input):
			return 0, 0, nil
		case c == '\r' && input[i+1] == '\n' && i > 1:
			return n, i + len(crlf), nil
		default:
			return 0, 0, malformed("invalid length after %q", mark)
		}
	}
	return 0, 0, nil
}

func (s *scan) resumeInline(input []byte, limits Limits) (whole bool, err error) {
	newline := bytes.IndexByte(input[s.end:], '\n')
	if newline < 0 {
		s.end = len(input)
		return false, limits.checkBytes(int64(s.end))
	}
	s.end += newline + 1
	if err := limits.checkBytes(int64(s.end)); err != nil {
		return false, err
	}
	line := input[:s.end]
	if isHTTP(line) {
		return false, ErrHTTP
	}
	if !eachWord(line, func([]byte) { s.count++ }) {
		return false, malformed("unbalanced quotes in request")
	}
	err = limits.checkArgs(int64(s.count))
	return err == nil, err
}

// split appends the arguments of a request that has been checked.
func split(args [][]byte, request []byte) [][]byte {
	if request[0] != '*' {
		eachWord(request, func(word []byte) { args = append(args, unquote(word)) })
		return args
	}
	_, at, _ := length(request, '*')
	for at < len(request) {
		n, size, _ := length(request[at:], '$')
		end := at + size + int(n)
		args = append(args, request[at+size:end:end])
		at = end + len(crlf)
	}
	return args
}
