package schema

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"
)

// Keys is the set of keys that a template renders from columns of known types.
// It is safe for concurrent use.
type Keys struct {
	template *Template
	types    []Type

	// opaque reads the keys of a template without escaping. Their fields can end
	// anywhere, and trying each place by hand would take more than linear time.
	opaque *regexp.Regexp
}

// Typed returns the template's keys. types[i] is the type of field i. With nil,
// for columns that do not exist yet, the set is empty.
func (t *Template) Typed(types []Type) *Keys {
	k := &Keys{template: t, types: types}
	if !t.escape && k.typed() {
		k.opaque = regexp.MustCompile(`\A` + k.expression() + `\z`) // of bounded size, from quoted text
	}
	return k
}

func (k *Keys) typed() bool { return len(k.types) == len(k.template.parts) }

// Template returns the template that renders the keys.
func (k *Keys) Template() *Template { return k.template }

// Check refuses a loaded key in which a separator could be read as more of the field before it.
func (k *Keys) Check() error {
	for i, kind := range k.types {
		if separator := k.template.parts[i].separator; separator != "" && strings.Contains(continuations(kind), separator) {
			return fmt.Errorf("key %q %w", k.template.text, k.template.ambiguous(i))
		}
	}
	return nil
}

// Owns reports whether some values of the fields' types render exactly this key.
//
// It claims no less, since a key that a sweep passed over would stay stale. So a
// text field that is not escaped claims separators too: page:{url} owns
// page:http://a, and therefore also page:home:views.
func (k *Keys) Owns(key string) bool {
	var room [8]string
	_, ok := k.cut(room[:0], key)
	return ok
}

// Parse returns each field of an owned key as Row.Text would give it, which is
// what Format and Column.Argument take: unescaped, and Base64 for a binary field.
// What |lower or |md5 did is not undone, and where an opaque key can be read in
// several ways, Parse returns one of them.
func (k *Keys) Parse(key string) (fields []string, ok bool) {
	if !strings.HasPrefix(key, k.template.prefix) {
		return nil, false
	}
	if fields, ok = k.cut(make([]string, 0, len(k.types)), key); !ok {
		return nil, false
	}
	for i, field := range fields { // cut has checked each, so nothing here fails
		switch p := &k.template.parts[i]; {
		case k.types[i] == Binary && !p.md5:
			raw, _ := hex.DecodeString(field)
			fields[i] = base64.StdEncoding.EncodeToString(raw)
		case p.separator != "" && isFreeText(k.types[i]):
			fields[i], _ = url.PathUnescape(field)
		}
	}
	return fields, true
}

// Format renders the key of the given fields, each as Row.Text would give it. The
// result is not owned if a field is no value of its type, or their number is wrong.
func (k *Keys) Format(fields ...string) string {
	if len(fields) != len(k.types) {
		return ""
	}
	var room [128]byte
	key := append(room[:0], k.template.prefix...)
	for i, field := range fields {
		key = k.FinishField(append(key, field...), len(key), i)
	}
	return string(key)
}

// Types returns the type of each field. It is nil while they are unknown.
func (k *Keys) Types() []Type { return k.types }

// FinishField is one step of Format, for callers that must not allocate. key is the
// template's prefix and the fields before i, and from start on the text of field i.
func (k *Keys) FinishField(key []byte, start, i int) []byte {
	return k.template.parts[i].finish(key, start, k.types[i])
}

// cut appends the fields to dst as they stand in the key.
func (k *Keys) cut(dst []string, key string) ([]string, bool) {
	rest, ok := strings.CutPrefix(key, k.template.prefix)
	if !ok || !k.typed() || !utf8.ValidString(rest) {
		return nil, false
	}
	if k.opaque != nil {
		match := k.opaque.FindStringSubmatch(key)
		if match == nil {
			return nil, false
		}
		return append(dst, match[1:]...), true
	}
	last := len(k.types) - 1
	if last < 0 {
		return dst, rest == ""
	}
	for i := range last {
		p := &k.template.parts[i]
		n := scanField(rest, k.types[i], p.separator)
		if n < 0 || !strings.HasPrefix(rest[n:], p.suffix) {
			return nil, false
		}
		dst, rest = append(dst, rest[:n]), rest[n+len(p.suffix):]
	}
	rest, ok = strings.CutSuffix(rest, k.template.parts[last].suffix)
	return append(dst, rest), ok && scanField(rest, k.types[last], "") == len(rest)
}
