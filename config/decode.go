package config

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/cachesync/cachesync/schema"
)

// decoder is what the values of one file share.
type decoder struct {
	file, dir string
	use       Sections
	budget    int // bytes that may still be read; aliases could otherwise multiply a small file without end
}

func (d *decoder) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(d.dir, path)
}

// value is a node of the file, with what an error about it needs.
type value struct {
	*decoder
	node   *yaml.Node
	key    string
	path   string // "caches.user.ttl"
	line   int
	unused bool // it lies in a section that this process does not use
}

func (v value) errorf(format string, args ...any) error {
	message := fmt.Sprintf(format, args...)
	if v.path != "" {
		message = v.path + ": " + message
	}
	return &Error{File: v.file, Line: v.line, Message: message}
}

// A setter stores a value, or says what is wrong with it.
type setter func(value) error

// fields is the keys that a mapping may have.
type fields map[string]setter

// given is a mapping that has been read, for errors about how its keys combine.
type given struct {
	value
	keys map[string]value
}

func (g given) has(key string) bool { return g.keys[key].node != nil }

// at returns a key's value, or the mapping itself if it lacks the key.
func (g given) at(key string) value {
	if g.has(key) {
		return g.keys[key]
	}
	return g.value
}

// A rule refuses a combination of keys.
type rule struct {
	broken       bool
	key, message string
}

func (g given) check(rules ...rule) error {
	for _, r := range rules {
		if r.broken && !g.unused {
			return g.at(r.key).errorf("%s", r.message)
		}
	}
	return nil
}

// section marks the part of the file that only some processes use.
func section(part Sections, set setter) setter {
	return func(v value) error {
		v.unused = v.use&part == 0
		return set(v)
	}
}

// mapping is the setter of a mapping whose keys need no further check.
func mapping(known fields) setter {
	return func(v value) error {
		_, err := v.fields(known)
		return err
	}
}

// shorthand reads a mapping, or true for its defaults, or a lone value for its main key.
func (v value) shorthand(main string, known fields) error {
	switch {
	case v.is(yes...):
		return nil
	case v.node.Kind == yaml.ScalarNode:
		return known[main](v)
	}
	return mapping(known)(v)
}

func (v value) fields(known fields) (given, error) {
	g := given{v, map[string]value{}}
	names := slices.Sorted(maps.Keys(known))
	if v.node.Kind != yaml.MappingNode {
		return g, v.errorf("expected `key: value` pairs, with a space after each colon; the keys are %s", strings.Join(names, ", "))
	}
	return g, v.entries(func(entry value) error {
		set, ok := known[entry.key]
		if !ok {
			v.line = entry.line
			return v.unknown(entry.key, names)
		}
		g.keys[entry.key] = entry
		if isNull(entry.node) {
			return entry.errorf("has no value; give one (in quotes if it starts with # or &), or remove the key")
		}
		return set(entry)
	})
}

func (v value) unknown(key string, known []string) error {
	if strings.ContainsAny(key, ":@=") || len(key) > 64 { // likely a value, so perhaps a secret
		return v.errorf("expected one of the keys %s, then a colon and a space", strings.Join(known, ", "))
	}
	return v.errorf("unknown key %q; the nearest is %q (known here: %s)", key, schema.Nearest(key, known), strings.Join(known, ", "))
}

// entries visits a mapping's own entries in order, then those that it merges in with <<.
func (v value) entries(visit setter) error { return v.merge(visit, map[string]bool{}, 0) }

func (v value) merge(visit setter, taken map[string]bool, depth int) error {
	const maxDepth = 32
	if depth > maxDepth {
		return v.errorf("<< merges a mapping into itself, or more than %d deep; write the keys out", maxDepth)
	}
	if v.node.Kind != yaml.MappingNode {
		return v.errorf("expected `name: value` pairs, indented, with a space after each colon")
	}
	var own, merged []value
	lines := map[string]int{}
	for pair := range slices.Chunk(v.node.Content, 2) {
		entry, err := v.entry(pair[0], pair[1])
		if err != nil {
			return err
		}
		if first, repeated := lines[entry.key]; repeated {
			return entry.errorf("is already given on line %d; keep one of the two", first)
		}
		lines[entry.key] = entry.line
		if entry.key == "<<" {
			entry.path = v.path
			if merged, err = entry.items(); err != nil {
				return err
			}
		} else if !taken[entry.key] {
			taken[entry.key], own = true, append(own, entry)
		}
	}
	// A misshapen key makes the entry before it look wrong, so all keys are checked first.
	for _, entry := range own {
		if err := visit(entry); err != nil {
			return err
		}
	}
	for _, other := range merged {
		if err := other.merge(visit, taken, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (v value) entry(keyNode, node *yaml.Node) (value, error) {
	key, err := v.child(keyNode)
	switch {
	case err != nil:
		return key, err
	case key.node.Kind != yaml.ScalarNode:
		return key, key.errorf("a key must be a plain name; put a value that holds braces in quotes")
	case strings.ContainsAny(key.node.Value, oddSpaces):
		return key, key.errorf(oddSpacesHint)
	case v.node.Style&yaml.FlowStyle != 0 && isNull(node) && node.Value == "":
		// The key is not shown: it may be the part of a password after a comma.
		return key, key.errorf("an entry between { } has no value; put a space after each colon, and quotes around a value that holds commas or braces")
	}
	key.key = key.node.Value
	key.path = strings.TrimPrefix(v.path+"."+key.key, ".")
	entry, err := key.child(node)
	entry.line = key.line
	return entry, err
}

// items returns the items of a list. Anything else is a list of one.
func (v value) items() ([]value, error) {
	if v.node.Kind != yaml.SequenceNode {
		return []value{v}, nil
	}
	items := make([]value, len(v.node.Content))
	for i, node := range v.node.Content {
		var err error
		if items[i], err = v.child(node); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// child is the one way to a node: it follows an alias and spends the budget.
func (v value) child(node *yaml.Node) (value, error) {
	v.line = node.Line
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	v.node = node
	if v.budget -= 4 + len(node.Value); v.budget < 0 {
		return v, v.errorf("with its aliases expanded, the file is far over the limit of 1 MiB; use fewer")
	}
	if node.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(node.Tag, "!!") || node.Tag == "!" {
		return v, v.errorf("YAML takes a leading ! for a tag; put the value in quotes")
	}
	if _, rest, _ := strings.Cut(node.Value, ":"); node.Style == 0 && strings.IndexAny(rest, oddSpaces) == 0 {
		return v, v.errorf(oddSpacesHint)
	}
	if node.Style == 0 && strings.IndexAny(node.Value, curlyQuotes) == 0 {
		return v, v.errorf("%s", curlyQuotesHint)
	}
	return v, nil
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }
