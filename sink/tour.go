package sink

import "context"

// Tour goes round the keys that start with a prefix, a step at a time and for ever. Unlike
// a Pass it holds no connection, and may miss keys in a round during which Redis changes.
type Tour struct {
	Prefix string

	master int
	cursor uint64
}

// Step returns the next keys of a tour, which may be none, and whether they end a round.
func (s *Sink) Step(ctx context.Context, t *Tour) (keys []string, ended bool, err error) {
	masters, err := s.masters(ctx, topologyLife)
	if err != nil {
		return nil, false, err
	}
	t.master %= len(masters.anchors)
	client, err := s.master(ctx, masters.anchors[t.master])
	if err != nil {
		return nil, false, explain(err)
	}
	keys, cursor, err := client.Scan(ctx, t.cursor, globEscaper.Replace(t.Prefix)+"*", scanCount).Result()
	if err != nil {
		return nil, false, explain(err)
	}
	if t.cursor = cursor; cursor == 0 {
		t.master++
	}
	return keys, t.master == len(masters.anchors), nil
}
