package scaffold

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	notInName = regexp.MustCompile(`[^\pL\pN_]+`)
	camelHump = regexp.MustCompile(`([a-z])([A-Z])`)

	secretWord = regexp.MustCompile(`passw(or)?d|passphrase|passcode|credential|(secret|token)s?([_\d]|$)` +
		`|(api|private|access|auth|encryption|signing|session)_?key|(recovery|backup)_?code|card_?(number|num|no)(_|$)|credit_?card` +
		`|(^|_)(pwd?|pass|salt|t?otp|pin|ssn|cv[vc]|iban)([_\d]|$)`)
	aboutSecret = regexp.MustCompile(`_(id|at|count|type)$`) // token_id, password_changed_at
)

// looksSecret judges by name alone.
func looksSecret(column string) bool {
	words := strings.ToLower(notInName.ReplaceAllString(camelHump.ReplaceAllString(column, "${1}_$2"), "_"))
	return secretWord.MatchString(words) && !aboutSecret.MatchString(words)
}

// freeName names a table's cache and starts its keys. It holds no colon, so
// that the keys of caches with different names never overlap.
func freeName(table string, taken map[string]bool) string {
	base := notInName.ReplaceAllString(table, "_")
	name := base
	for n := 2; taken[name]; n++ {
		name = fmt.Sprintf("%s_%d", base, n)
	}
	return name
}
