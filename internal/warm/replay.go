package warm

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
)

const maxLine = 64 << 20 // a monitor's line holds the values that were written

var (
	// monitored is what MONITOR puts before a command: the time, then the database and the client.
	monitored = regexp.MustCompile(`^\s*\+?\d+\.\d+\s+\[\d+ [^"]*\]\s+`)
	// numbered is what redis-cli puts before an element of a reply.
	numbered = regexp.MustCompile(`^\d+\) `)

	readsAll   = strings.Fields("mget exists")
	readsFirst = strings.Fields(`get getex getrange strlen hget hmget hgetall hexists hkeys hvals hlen lrange lindex llen
		smembers sismember smismember scard zrange zrevrange zrangebyscore zrevrangebyscore zscore zrank zrevrank zcard`)
)

// replay gives add the cache's keys in a recording, and counts what else it names.
func replay(recording io.Reader, keys *schema.Keys, withFields bool, add func(key string, fields []string) error) (skipped int64, err error) {
	lines := bufio.NewScanner(transform.NewReader(recording, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLine)
	lines.Split(scanLines)
	found := false
	for lines.Scan() {
		for _, key := range keysIn(lines.Text(), keys.Owns) {
			fields, owned := keys.Parse(key)
			if !owned {
				skipped++
				continue
			}
			if withFields {
				if keys.Format(fields...) != key {
					return 0, fmt.Errorf("a key like %s does not give back the fields that warm.request needs; warm the cache without --replay", keys.Template())
				}
				for i, kind := range keys.Types() {
					fields[i] = source.KeyText(kind, fields[i])
				}
			}
			if err := add(key, fields); err != nil {
				return 0, err
			}
			found = true
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return 0, fmt.Errorf("the file has a line of more than %d MiB; it must hold keys, one a line, or the output of `redis-cli monitor`", maxLine>>20)
	case err != nil:
		return 0, err
	case !found:
		return 0, fmt.Errorf("the file has no key like %s; it must hold whole keys, one a line, or reads of them as `redis-cli monitor` prints them", keys.Template())
	}
	return skipped, nil
}

// scanLines ends a line at either character of CRLF, so some lines are empty.
func scanLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if end := bytes.IndexAny(data, "\r\n"); end >= 0 {
		return end + 1, data[:end], nil
	} else if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}

// keysIn returns the keys that a line names, or that its command reads.
func keysIn(line string, owns func(key string) bool) []string {
	if line = strings.TrimSpace(line); owns(line) { // any quotes in it are its own
		return []string{line}
	}
	if head := monitored.FindString(line); head != "" {
		switch words := quotedWords(line[len(head):]); {
		case len(words) < 2:
		case slices.Contains(readsAll, strings.ToLower(words[0])):
			return words[1:]
		case slices.Contains(readsFirst, strings.ToLower(words[0])):
			return words[1:2]
		}
		return nil
	}
	if line == "" || line == "OK" { // a monitor's first word
		return nil
	}
	if words := quotedWords(numbered.ReplaceAllString(line, "")); len(words) == 1 {
		return words
	}
	return []string{line}
}

// quotedWords reads words as Redis quotes them, all of whose escapes are Go's too. It
// drops a last one that was cut off, as by the interrupt that ended the recording.
func quotedWords(text string) (words []string) {
	for strings.HasPrefix(text, `"`) {
		quoted, err := strconv.QuotedPrefix(text)
		if err != nil {
			break
		}
		word, _ := strconv.Unquote(quoted) // it has just been checked
		words, text = append(words, word), strings.TrimSpace(text[len(quoted):])
	}
	return words
}
