package pipeline

import (
	"context"
	"encoding/json"
	"time"

	"github.com/cachesync/cachesync/cdc"
	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/sink"
)

// Effect is a change, and what applying it would do.
type Effect struct {
	Time     time.Time `json:"time"`
	Position string    `json:"position"`
	GTID     string    `json:"gtid,omitempty"`

	Op     string          `json:"op"` // "insert", "update", "delete"; "notice" if only MySQL can tell; "resync"
	Table  string          `json:"table,omitempty"`
	Before json.RawMessage `json:"before,omitempty"`
	After  json.RawMessage `json:"after,omitempty"`

	Keys    []KeyEffect `json:"keys,omitempty"`
	Resyncs []cdc.Scope `json:"resyncs,omitempty"`
}

// KeyEffect is what a change does to one key.
type KeyEffect struct {
	Cache  string `json:"cache"`
	Key    string `json:"key"`
	Action string `json:"action"` // "delete", "set" or "reload"
}

// Tail follows the binlog from the present on, and gives show each batch's effects. It needs only
// the pipeline's Config and Source, and writes nothing. It calls started once no commit can be missed.
func (p *Pipeline) Tail(ctx context.Context, started func(checkpoint.Position), show func([]Effect) error) error {
	var now checkpoint.Situation
	server, err := (&capture{Pipeline: p}).survey(ctx, &now)
	if err != nil {
		return err
	}
	started(now.Present.Position)
	planner, finder := NewPlanner(&now.Want), &finder{source: p.Source}
	options := cdc.Options{
		Name: p.Config.Name, MySQL: p.Config.MySQL, Source: p.Source, Server: server, Term: &now.Want, From: now.Present,
		Whole: true, ReadOnly: true, Tick: time.Second, MarkGap: time.Second,
	}
	return cdc.Run(ctx, options, func(changes []cdc.Change) error {
		var effects []Effect
		for i := range changes {
			if c := &changes[i]; c.Kind != cdc.Mark {
				effects = append(effects, effectOf(ctx, planner, finder, c))
			}
		}
		return show(effects)
	})
}

func effectOf(ctx context.Context, planner *Planner, finder *finder, c *cdc.Change) Effect {
	effect := Effect{
		Time: c.Origin.Time.UTC(), Position: c.Origin.Position.String(), GTID: c.Origin.GTID,
		Op: operation(c), Before: c.Before.JSON, After: c.After.JSON,
	}
	if c.Image().Exists() {
		effect.Table = c.Image().Shape.Table.String()
	}
	planner.Add(c, false)
	finder.answer(ctx, planner)
	for _, cache := range planner.TakeOps() {
		for _, op := range cache.Ops {
			effect.Keys = append(effect.Keys, KeyEffect{cache.Cache.Name, op.Key, action(op)})
		}
	}
	for _, cause := range planner.TakeCauses() {
		effect.Resyncs = append(effect.Resyncs, cdc.Scope{Caches: []string{cause.Cache.Name}, Reason: cause.Reason})
	}
	return effect
}

func operation(c *cdc.Change) string {
	switch {
	case c.Kind == cdc.Resync:
		return "resync"
	case c.Kind == cdc.Notice:
		return "notice"
	case !c.Before.Exists():
		return "insert"
	case !c.After.Exists():
		return "delete"
	}
	return "update"
}

func action(op sink.Op) string {
	switch {
	case op.Value.Exists():
		return "set"
	case op.Reload:
		return "reload"
	}
	return "delete"
}
