// Package spare keeps slices for use again. In a backlog, making and collecting
// those that carry a batch from stage to stage would take a quarter of the CPU.
package spare

import "sync"

// Slices holds slices that nobody uses, until the collector takes them. The zero Slices is ready.
type Slices[T any] struct{ pool sync.Pool }

// Take returns an empty slice, with the room that it had grown to when it was given back.
func (s *Slices[T]) Take() []T {
	if slice, ok := s.pool.Get().(*[]T); ok {
		return *slice
	}
	return nil
}

// Give takes a slice that nothing points into any more. It zeroes the items, so
// that what they point to can be collected.
func (s *Slices[T]) Give(slice []T) {
	if cap(slice) > 0 {
		clear(slice)
		slice = slice[:0]
		s.pool.Put(&slice)
	}
}
