package local

// node is an entry's place in a queue.
type node struct {
	hash  uint64
	entry *Entry // nil in ARC's record of what it evicted
	size  int64
	uses  int // for LFU

	queue        *queue
	newer, older *node
}

// queue orders nodes by when they were pushed. The zero value is empty.
type queue struct {
	newest, oldest *node
	bytes          int64
}

// push makes n the newest, taking it from whichever queue it is in.
func (q *queue) push(n *node) {
	if n.queue != nil {
		n.leave()
	}
	n.queue, n.older = q, q.newest
	if q.newest == nil {
		q.oldest = n
	} else {
		q.newest.newer = n
	}
	q.newest = n
	q.bytes += n.size
}

func (n *node) leave() {
	q := n.queue
	if n.newer == nil {
		q.newest = n.older
	} else {
		n.newer.older = n.older
	}
	if n.older == nil {
		q.oldest = n.newer
	} else {
		n.older.newer = n.newer
	}
	q.bytes -= n.size
	n.queue, n.newer, n.older = nil, nil, nil
}

// nodes finds a node by its hash. Each is in a queue.
type nodes map[uint64]*node

func (all nodes) add(q *queue, hash uint64, e *Entry) {
	all[hash] = &node{hash: hash, entry: e, size: e.size()}
	q.push(all[hash])
}

func (all nodes) remove(hash uint64) {
	if n := all[hash]; n != nil {
		n.leave()
		delete(all, hash)
	}
}
