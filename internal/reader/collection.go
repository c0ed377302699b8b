package reader

import (
	"bytes"
	"slices"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/schema"
)

// arrayOf renders a collection: its members, or for a zset an object for each. Redis keeps a set in no order, so that is sorted.
func arrayOf(shape *schema.Shape, format config.Format, items [][]byte) (array []byte, fits bool) {
	width := 1
	switch format {
	case config.ZSet:
		width = 2
	case config.Set:
		items = slices.SortedFunc(slices.Values(items), bytes.Compare)
	}
	array, fits = append(make([]byte, 0, schema.Value{Items: items}.Size()+4*len(items)+2), '['), true
	for item := range slices.Chunk(items, width) {
		if len(array) > 1 {
			array = append(array, ',')
		}
		if width == 2 {
			array = append(array, `{"member":`...)
		}
		var ok bool
		array, ok = appendText(array, item[0], shape.Fields[0].Type)
		if fits = fits && ok; width == 2 {
			array, _ = appendText(append(array, `,"score":`...), item[1], schema.Float)
			array = append(array, '}')
		}
	}
	return append(array, ']'), fits
}
