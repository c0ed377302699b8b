package schema

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
)

// Score reads the score of a sorted set's member. MySQL and Redis spell one number in different ways.
func Score(text []byte) float64 {
	score, _ := strconv.ParseFloat(string(text), 64) // both give only numbers
	return score
}

// SortScored puts members, each followed by its score, in the order that Redis keeps them in.
func SortScored(items [][]byte) [][]byte {
	type scored struct {
		pair  [][]byte
		score float64
	}
	members := make([]scored, 0, len(items)/2)
	for pair := range slices.Chunk(items, 2) {
		members = append(members, scored{pair, Score(pair[1])})
	}
	slices.SortFunc(members, func(a, b scored) int {
		return cmp.Or(cmp.Compare(a.score, b.score), bytes.Compare(a.pair[0], b.pair[0]))
	})
	var sorted [][]byte
	for _, member := range members {
		sorted = append(sorted, member.pair...)
	}
	return sorted
}
