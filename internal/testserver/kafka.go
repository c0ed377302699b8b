package testserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Kafka is a Kafka-protocol broker.
type Kafka struct {
	*Server // nil for a real one, which is not ours to stop
	Brokers []string
}

// StartKafka returns the real broker that CACHESYNC_TEST_KAFKA names, or else starts a private one.
// A real one is shared with other runs, so give topics and groups unique names.
func StartKafka(t T) *Kafka {
	t.Helper()
	if brokers := os.Getenv("CACHESYNC_TEST_KAFKA"); brokers != "" {
		return &Kafka{Brokers: strings.Split(brokers, ",")}
	}
	return StartPrivateKafka(t)
}

// StartPrivateKafka starts kfake in a process of its own, for tests that stop or freeze their broker.
// Its topics survive Kill.
func StartPrivateKafka(t T) *Kafka {
	t.Helper()
	server := newServer(t)
	return startKafka(t, server, server.Addr)
}

// StartProxiedKafka starts a private broker that sends all of its clients through a proxy.
func StartProxiedKafka(t T) (*Kafka, *Proxy) {
	t.Helper()
	server := newServer(t)
	proxy := StartProxy(t, server.Addr)
	return startKafka(t, server, proxy.Addr), proxy
}

func startKafka(t T, server *Server, advertised string) *Kafka {
	t.Helper()
	self, err := os.Executable()
	Must(t, err)
	k := &Kafka{Server: server, Brokers: []string{advertised}}
	k.command, k.env = []string{self}, []string{brokerPort + "=" + Port(k.Addr), brokerAddr + "=" + advertised}
	k.ping = func(context.Context) error { return dial(k.Addr) }
	k.Start(t)
	return k
}

// brokerPort is the variable that turns any program that imports this package into a broker.
const brokerPort = "CACHESYNC_TEST_BROKER_PORT"

// brokerAddr is the variable that holds the address which the broker gives as its own.
const brokerAddr = "CACHESYNC_TEST_BROKER_ADDR"

// advertising is a listener that claims another address. kfake tells its clients what its listener says.
type advertising struct {
	net.Listener
	addr net.Addr
}

func (a advertising) Addr() net.Addr { return a.addr }

func listenAsAdvertised(network, address string) (net.Listener, error) {
	advertised, err := net.ResolveTCPAddr(network, os.Getenv(brokerAddr))
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen(network, address)
	return advertising{listener, advertised}, err
}

func init() {
	if port, err := strconv.Atoi(os.Getenv(brokerPort)); err == nil {
		if err := serveKafka(port); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		os.Exit(0)
	}
}

func serveKafka(port int) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	cluster, err := kfake.NewCluster(kfake.Ports(port), kfake.ListenFn(listenAsAdvertised),
		kfake.DataDir("data"), kfake.GroupMinSessionTimeout(100*time.Millisecond))
	if err != nil {
		return err
	}
	<-ctx.Done()
	cluster.Close()
	return nil
}

// Trim deletes every record that the topic holds now, as retention would.
func (k *Kafka) Trim(t T, topic string) {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(k.Brokers...))
	Must(t, err)
	defer client.Close()
	Eventually(t, "topic "+topic+" to be trimmed", func() error {
		return attempt(func(ctx context.Context) error { return trim(ctx, client, topic) })
	})
}

func trim(ctx context.Context, client *kgo.Client, topic string) error {
	describe := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
	metadata, err := describe.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(metadata.Topics[0].ErrorCode); err != nil {
		return err
	}
	const highWatermark = -1
	all := kmsg.DeleteRecordsRequestTopic{Topic: topic}
	for _, p := range metadata.Topics[0].Partitions {
		all.Partitions = append(all.Partitions, kmsg.DeleteRecordsRequestTopicPartition{Partition: p.Partition, Offset: highWatermark})
	}
	request := kmsg.NewDeleteRecordsRequest()
	request.Topics = []kmsg.DeleteRecordsRequestTopic{all}
	deleted, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	for _, p := range deleted.Topics[0].Partitions {
		err = errors.Join(err, kerr.ErrorForCode(p.ErrorCode))
	}
	return err
}
