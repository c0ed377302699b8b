package local

// lru evicts the entry that was used longest ago.
type lru struct {
	nodes
	size  int64
	order queue
}

func (l *lru) get(hash uint64) *Entry {
	n := l.nodes[hash]
	if n == nil {
		return nil
	}
	l.order.push(n)
	return n.entry
}

func (l *lru) put(hash uint64, e *Entry) {
	l.remove(hash)
	for l.order.bytes+e.size() > l.size {
		l.remove(l.order.oldest.hash)
	}
	l.add(&l.order, hash, e)
}

func (l *lru) bytes() int64 { return l.order.bytes }
