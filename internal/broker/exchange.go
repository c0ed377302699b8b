package broker

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const largestReply = 1 << 27

// exchange is a produce or a fetch. kafka-go finds the broker and lends a connection that has logged in,
// and kmsg does the bytes: it needs no reflection, and leaves batches as they are.
type exchange struct {
	topic     string
	partition int32        // its leader is asked
	request   kmsg.Request // at the highest version that it may be sent in
	reply     kmsg.Response
	within    time.Duration

	formatter *kmsg.RequestFormatter
	body      []byte // which the reply points into
}

// ask carries out an exchange. Once the reply has been read, give its body to onWire.
// After an error, the reply may still be written to.
func (c *Client) ask(ctx context.Context, e *exchange) (body []byte, err error) {
	e.formatter = c.formatter
	if _, err := c.transport.RoundTrip(ctx, c.kafka.Addr, e); err != nil {
		return nil, err
	}
	return e.body[:0], nil
}

func (e *exchange) ApiKey() protocol.ApiKey { return protocol.ApiKey(e.request.Key()) } //nolint:revive // kafka-go's name

func (e *exchange) Required(map[protocol.ApiKey]int16) bool { return true }

func (e *exchange) Prepare(version int16) {
	e.request.SetVersion(min(version, e.request.GetVersion()))
	e.reply.SetVersion(e.request.GetVersion())
}

func (e *exchange) Broker(cluster protocol.Cluster) (protocol.Broker, error) {
	partition, exists := cluster.Topics[e.topic].Partitions[e.partition]
	if !exists {
		return protocol.Broker{}, protocol.NewErrNoPartition(e.topic, e.partition)
	}
	leader, exists := cluster.Brokers[partition.Leader]
	if !exists {
		return leader, protocol.NewErrNoLeader(e.topic, e.partition)
	}
	return leader, nil
}

var errNoReply = errors.New("the broker's answer is not the reply to the request")

func (e *exchange) RawExchange(rw io.ReadWriter) (protocol.Message, error) {
	const correlation = 0 // a connection has one request at a time, and is closed after a failure

	conn := rw.(net.Conn)
	_ = conn.SetDeadline(time.Now().Add(e.within)) // far cheaper than a context with one
	defer conn.SetDeadline(time.Time{})            //nolint:errcheck // the next request would fail too

	buffer := e.formatter.AppendRequest(onWire.Take(), e.request, correlation)
	if _, err := conn.Write(buffer); err != nil {
		return nil, err
	}
	head := buffer[:8]
	if _, err := io.ReadFull(conn, head); err != nil {
		return nil, err
	}
	size := int64(binary.BigEndian.Uint32(head)) - 4
	if binary.BigEndian.Uint32(head[4:]) != correlation || size < 0 || size > largestReply {
		return nil, errNoReply
	}
	e.body = slices.Grow(buffer[:0], int(size))[:size]
	if _, err := io.ReadFull(conn, e.body); err != nil {
		return nil, err
	}
	if e.reply.ReadFrom(e.body) != nil {
		return nil, errNoReply
	}
	return e, nil
}
