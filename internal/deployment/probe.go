package deployment

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const probeTimeout = 4 * time.Second

// Probe gives a server a few seconds to answer, so that a command never hangs on one that is frozen.
func Probe(ctx context.Context, ask func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	started := time.Now()
	err := ask(ctx)
	if err != nil && time.Since(started) >= probeTimeout-time.Millisecond {
		return fmt.Errorf("no answer within %s", probeTimeout)
	}
	return err
}

// PingMySQL returns an error that names MySQL unless it answers soon.
func (d *Deployment) PingMySQL(ctx context.Context) error {
	return unreachable("MySQL", Probe(ctx, func(ctx context.Context) error {
		_, err := d.Source.Server(ctx)
		return err
	}))
}

// PingRedis does the same for Redis.
func (d *Deployment) PingRedis(ctx context.Context) error {
	return unreachable("Redis", Probe(ctx, d.Sink.Ping))
}

// Ping does so for both.
func (d *Deployment) Ping(ctx context.Context) error {
	return errors.Join(d.PingMySQL(ctx), d.PingRedis(ctx))
}

// PingKafka does so for Kafka, which must be configured.
func (d *Deployment) PingKafka(ctx context.Context) error {
	return unreachable("Kafka", Probe(ctx, func(ctx context.Context) error {
		_, err := d.Broker.Partitions(ctx, d.Broker.Changes)
		return err
	}))
}

func unreachable(server string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot reach %s: %w", server, err)
}
