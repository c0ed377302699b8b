package schema

import (
	"iter"
	"slices"
)

// Prefixes finds what was added under the prefixes of a key, in a time that does not
// grow with how much was added. The zero value is empty.
type Prefixes[T any] struct {
	items   map[string][]T
	lengths []int // of the prefixes, rising
}

// Add files an item under a prefix.
func (p *Prefixes[T]) Add(prefix string, item T) {
	if p.items == nil {
		p.items = map[string][]T{}
	}
	p.items[prefix] = append(p.items[prefix], item)
	if at, known := slices.BinarySearch(p.lengths, len(prefix)); !known {
		p.lengths = slices.Insert(p.lengths, at, len(prefix))
	}
}

// Of yields the items whose prefix begins the key, longest prefix first.
func (p *Prefixes[T]) Of(key string) iter.Seq[T] {
	return func(yield func(T) bool) {
		for i := len(p.lengths) - 1; i >= 0; i-- {
			if p.lengths[i] > len(key) {
				continue
			}
			for _, item := range p.items[key[:p.lengths[i]]] {
				if !yield(item) {
					return
				}
			}
		}
	}
}
