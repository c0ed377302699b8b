package config

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"
)

var (
	// The last alternative catches a ${ that starts neither an escape nor a variable.
	reference = regexp.MustCompile(`\$\$\{|\$\{([A-Za-z_]\w*)(:-[^{}]*)?\}|\$\{`)
	urlScheme = regexp.MustCompile(`^\s*[A-Za-z]+://`)
)

// expand replaces ${VAR}, ${VAR:-default} and $${. The text is complete even
// with an error, an unset variable standing as nothing.
//
// If the text is a connection's URL, a variable among its credentials is
// percent-encoded, so that a password may hold any character.
func expand(text string, connection bool) (string, error) {
	var out strings.Builder
	var fault error
	matches := reference.FindAllStringSubmatchIndex(text, -1)
	credentialsEnd := -1
	if connection {
		blank := func(s string) string { return strings.Repeat(" ", len(s)) }
		credentialsEnd = strings.LastIndex(reference.ReplaceAllStringFunc(text, blank), "@")
	}
	done := 0
	for _, m := range matches {
		out.WriteString(text[done:m[0]])
		done = m[1]
		if m[2] < 0 {
			if text[m[0]:m[1]] == "${" && fault == nil {
				fault = errors.New("a ${ starts no variable; write ${NAME} or ${NAME:-default}, or $${ for a literal ${")
			}
			out.WriteString("${")
			continue
		}
		name := text[m[2]:m[3]]
		content, set := os.LookupEnv(name)
		if hasDefault := m[4] >= 0; hasDefault && content == "" {
			content = text[m[4]+len(":-") : m[5]]
		} else if !set && fault == nil {
			fault = fmt.Errorf("the environment variable %s is not set; set it, or write ${%[1]s:-default}", name)
		}
		if sofar := out.String(); m[0] < credentialsEnd && urlScheme.MatchString(sofar[:min(len(sofar), 16)]) {
			content = url.PathEscape(content)
		}
		if out.WriteString(content); out.Len() > maxFileSize {
			return "", errors.New("with its variables expanded, the value is over the limit of 1 MiB")
		}
	}
	out.WriteString(text[done:])
	return out.String(), fault
}
