// Package deployment joins a configuration to its servers, for the daemon and the commands.
package deployment

import (
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/broker"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/sink"
)

// Deployment has a client for each server. They connect when they are first used.
type Deployment struct {
	Config *config.Config
	Source *source.Source
	Sink   *sink.Sink
	Broker *broker.Client // nil without Kafka
}

// Open returns the deployment that a configuration describes.
func Open(cfg *config.Config) (d *Deployment, err error) {
	d = &Deployment{Config: cfg}
	if cfg.Kafka != nil {
		if d.Broker, err = broker.Open(cfg.Name, cfg.Kafka); err != nil {
			return nil, &config.Error{File: cfg.File, Message: err.Error()}
		}
	}
	if d.Source, err = source.Open(cfg.MySQL); err != nil {
		return nil, &config.Error{File: cfg.File, Message: err.Error()}
	}
	d.Sink = sink.Open(cfg.Name, cfg.Redis)
	return d, nil
}

// Close closes the connections.
func (d *Deployment) Close() {
	_ = d.Source.Close()
	_ = d.Sink.Close()
	if d.Broker != nil {
		d.Broker.Close()
	}
}
