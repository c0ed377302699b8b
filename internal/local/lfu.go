package local

const (
	mostUses = 15
	// halveAfter is the number of reads per entry after which every count is
	// halved. Without that, keys that were popular once would stay for good.
	halveAfter = 10
)

// lfu evicts the entry that was used least, and of those the one used longest ago.
type lfu struct {
	nodes
	size   int64
	byUses [mostUses + 1]queue
	reads  int // since the counts were halved
}

func (l *lfu) get(hash uint64) *Entry {
	if l.reads++; l.reads > halveAfter*len(l.nodes) {
		l.halve()
	}
	n := l.nodes[hash]
	if n == nil {
		return nil
	}
	l.count(n, min(n.uses+1, mostUses))
	return n.entry
}

func (l *lfu) count(n *node, uses int) {
	n.uses = uses
	l.byUses[uses].push(n)
}

func (l *lfu) halve() {
	l.reads = 0
	for uses := 1; uses <= mostUses; uses++ {
		for q := &l.byUses[uses]; q.oldest != nil; {
			l.count(q.oldest, uses/2)
		}
	}
}

func (l *lfu) put(hash uint64, e *Entry) {
	l.remove(hash)
	for uses, excess := 0, l.bytes()+e.size()-l.size; excess > 0; {
		if victim := l.byUses[uses].oldest; victim == nil {
			uses++
		} else {
			excess -= victim.size
			l.remove(victim.hash)
		}
	}
	l.add(&l.byUses[0], hash, e)
}

func (l *lfu) bytes() (total int64) {
	for i := range l.byUses {
		total += l.byUses[i].bytes
	}
	return total
}
