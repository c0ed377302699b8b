package sink

import (
	"context"
	"time"

	"github.com/cachesync/cachesync/checkpoint"
)

// Without Kafka, the terms are on a daemon's disk. A copy here lets any machine show them.
const (
	historySubject = "history"
	historyLife    = 365 * 24 * time.Hour
	historyLength  = 100
)

// PublishHistory replaces a node's copy of its latest terms, which leaves out their caches.
func (s *Sink) PublishHistory(ctx context.Context, node string, history []checkpoint.Record) error {
	var brief []checkpoint.Record
	for _, record := range history[max(0, len(history)-historyLength):] {
		term := *record.Term
		term.Caches = nil
		brief = append(brief, checkpoint.Record{Term: &term, Checkpoint: record.Checkpoint})
	}
	return s.Report(ctx, historySubject, node, checkpoint.Encode(brief), historyLife)
}

// PublishedHistory returns the terms that any node has published, in no order.
func (s *Sink) PublishedHistory(ctx context.Context) (all []checkpoint.Record, err error) {
	reports, err := s.Reports(ctx, historySubject)
	for _, report := range reports {
		var history []checkpoint.Record
		if err := checkpoint.Decode([]byte(report), &history); err != nil {
			return nil, err
		}
		all = append(all, history...)
	}
	return all, err
}
