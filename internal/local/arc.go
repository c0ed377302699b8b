package local

// arc is the Adaptive Replacement Cache of Megiddo and Modha, measured in bytes. It
// splits its room between entries that were used once and those used again, and moves
// the split towards the side whose evicted keys come back.
type arc struct {
	nodes
	size   int64
	target int64 // the room that once should have

	once, again               queue
	evictedOnce, evictedAgain queue // of nodes without entries
}

func (a *arc) get(hash uint64) *Entry {
	n := a.nodes[hash]
	if n == nil || n.entry == nil {
		return nil
	}
	a.again.push(n)
	return n.entry
}

func (a *arc) put(hash uint64, e *Entry) {
	into := &a.once
	if n := a.nodes[hash]; n != nil {
		switch into = &a.again; n.queue {
		case &a.evictedOnce:
			a.target = min(a.size, a.target+n.size*max(1, a.evictedAgain.bytes/a.evictedOnce.bytes))
		case &a.evictedAgain:
			a.target = max(0, a.target-n.size*max(1, a.evictedOnce.bytes/a.evictedAgain.bytes))
		}
		a.remove(hash)
	}
	for a.bytes()+e.size() > a.size {
		victim, record := a.again.oldest, &a.evictedAgain
		if victim == nil || a.once.bytes > a.target {
			victim, record = a.once.oldest, &a.evictedOnce
		}
		victim.entry = nil
		record.push(victim)
	}
	a.add(into, hash, e)
	for a.evictedOnce.oldest != nil && a.once.bytes+a.evictedOnce.bytes > a.size {
		a.remove(a.evictedOnce.oldest.hash)
	}
	for a.evictedAgain.oldest != nil && a.bytes()+a.evictedOnce.bytes+a.evictedAgain.bytes > 2*a.size {
		a.remove(a.evictedAgain.oldest.hash)
	}
}

func (a *arc) bytes() int64 { return a.once.bytes + a.again.bytes }
