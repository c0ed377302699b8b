package schema

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the name that a misspelt word most likely meant. known must not be empty.
func Nearest(word string, known []string) string {
	word = strings.ToLower(word[:min(len(word), 64)])
	distance := func(name string) int {
		name = strings.ToLower(name)
		edits := levenshtein.ComputeDistance(word, name)
		if strings.HasPrefix(word, name) || strings.HasPrefix(name, word) {
			return min(edits, 2) // ttl_seconds means ttl
		}
		return edits
	}
	return slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
}
