// Package admin does what an operator asks of a write buffer, in this process or through
// the socket of the daemon that has it open.
package admin

import (
	"context"
	"fmt"
	"time"

	"github.com/cachesync/cachesync/buffer"
	"github.com/cachesync/cachesync/internal/write"
)

// Verb is what is asked.
type Verb string

// The verbs.
const (
	Status Verb = "status"
	Flush  Verb = "flush"
	Parked Verb = "parked"
	Retry  Verb = "retry"
	Drop   Verb = "drop"
	Adopt  Verb = "adopt"
)

const page = 256 // parked writes that are held at once

// Request is a verb and its arguments.
type Request struct {
	Verb    Verb          `json:"verb"`
	IDs     []uint64      `json:"ids"`     // of parked writes to retry or drop; none for all
	After   uint64        `json:"after"`   // the ID after which to list
	Limit   int           `json:"limit"`   // how many to list
	Timeout time.Duration `json:"timeout"` // of a flush
}

// Reply is what was done, and the buffer's state afterwards.
type Reply struct {
	Status  write.Status    `json:"status"`
	Parked  []buffer.Parked `json:"parked"`
	Done    int             `json:"done"`    // parked writes that were made or dropped
	Refused int             `json:"refused"` // those that MySQL refused again
}

// Do does a request.
func Do(ctx context.Context, b *buffer.Buffer, request Request) (reply Reply, err error) {
	switch request.Verb {
	case Status:
	case Flush:
		limited, cancel := context.WithTimeout(ctx, request.Timeout)
		defer cancel()
		err = b.Drain(limited)
	case Parked:
		reply.Parked, err = b.Parked(request.After, request.Limit)
	case Retry, Drop:
		err = reply.resolve(ctx, b, request)
	case Adopt:
		err = b.Adopt(ctx)
	default:
		err = fmt.Errorf("this daemon does not know %q: restart it with this version", request.Verb)
	}
	if err == nil {
		reply.Status, err = b.Status()
	}
	return reply, err
}

func (r *Reply) resolve(ctx context.Context, b *buffer.Buffer, request Request) error {
	one := func(id uint64) (err error) {
		reason := ""
		if request.Verb == Drop {
			err = b.Drop(ctx, id)
		} else {
			reason, err = b.Retry(ctx, id)
		}
		if reason != "" {
			r.Refused++
		} else if err == nil {
			r.Done++
		}
		return err
	}
	for _, id := range request.IDs {
		if err := one(id); err != nil {
			return err
		}
	}
	for after := uint64(0); len(request.IDs) == 0; {
		parked, err := b.Parked(after, page)
		if len(parked) == 0 {
			return err
		}
		for _, p := range parked {
			if err := one(p.ID); err != nil {
				return err
			}
			after = p.ID
		}
	}
	return nil
}
