package embedded

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded/host"
)

const (
	// runningMarker exists from start to a clean Close.
	runningMarker     = "running"
	retentionInterval = time.Minute
	// longestTransaction is the default of transaction.max.timeout.ms.
	longestTransaction = 15 * time.Minute
)

// ErrUncleanExit means that the embedded broker's log cannot be trusted: after
// a crash it may hide committed records or show aborted ones.
var ErrUncleanExit = errors.New("the embedded broker did not shut down cleanly")

// Kafka is a single Kafka-compatible broker inside this process. It is for
// trying things out: its data survives Close, but not a crash.
type Kafka struct {
	// Addr is the broker's host:port, the same across restarts while it is free.
	Addr string

	dir       *dataDir
	cluster   *kfake.Cluster
	log       *brokerLog
	closing   chan struct{}
	retention sync.WaitGroup
	closeOnce sync.Once
	closeErr  error
}

// StartKafka starts the broker on the data in dir. ctx limits only the start.
func StartKafka(ctx context.Context, dir string, log *zap.Logger) (*Kafka, error) {
	data, err := openDataDir(ctx, dir)
	if err != nil {
		return nil, fmt.Errorf("start the embedded broker: %w", err)
	}
	k := &Kafka{dir: data, log: &brokerLog{log: orNop(log).Sugar()}, closing: make(chan struct{})}
	if err := k.open(); err != nil {
		data.release()
		return nil, err
	}
	if err := k.compactIfIdle(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("the embedded broker does not answer: %w", err), k.Close())
	}
	k.cluster.ApplyRetention()
	k.retention.Go(k.applyRetentionUntilClosed)
	return k, nil
}

func (k *Kafka) open() error {
	if host.Exists(k.dir.path(runningMarker)) {
		return fmt.Errorf("%w, so its log may hide committed changes or show aborted ones: "+
			"start afresh with another --data-dir, or delete the one that holds %s; "+
			"for data that must survive a crash, use a real broker with --kafka", ErrUncleanExit, k.dir.root)
	}
	port, err := k.dir.choosePort("kafka", 0)
	if err != nil {
		return err
	}
	k.Addr = host.Loopback(port)
	k.cluster, err = kfake.NewCluster(
		kfake.Ports(port),
		kfake.DataDir(k.dir.path("log")),
		kfake.DefaultNumPartitions(1),
		kfake.WithLogger(k.log),
		kfake.BrokerConfigs(map[string]string{
			// kfake applies the default retention to compacted topics too, which
			// would expire checkpoints. So only a topic's own retention.ms counts.
			"log.retention.ms": "-1",
			// Turns off kfake's own cleaner: see compactIfIdle.
			"log.cleaner.backoff.ms": strconv.FormatInt(math.MaxInt64/int64(time.Millisecond), 10),
		}),
	)
	if err != nil {
		return fmt.Errorf("start the embedded broker in %s: %w", k.dir.root, err)
	}
	k.cluster.ControlKey(kmsg.InitProducerID.Int16(), allowLongTransactions)
	if err := k.dir.write(runningMarker, ""); err != nil {
		k.cluster.Close()
		return err
	}
	return nil
}

// allowLongTransactions gives every producer the longest timeout. kfake keeps an
// id's first one for good, so capture could not ask for more time for a huge row.
func allowLongTransactions(request kmsg.Request) (kmsg.Response, error, bool) { //nolint:revive // kfake's signature
	if init, ok := request.(*kmsg.InitProducerIDRequest); ok {
		init.TransactionTimeoutMillis = int32(longestTransaction.Milliseconds())
	}
	return nil, nil, false
}

// compactIfIdle is the only compaction, run before any producer starts: kfake
// lets an open transaction's record evict the last committed checkpoint.
func (k *Kafka) compactIfIdle(ctx context.Context) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(k.Addr))
	if err != nil {
		return err
	}
	defer client.Close()
	open, err := kadm.NewClient(client).ListTransactions(ctx, nil, []string{"Ongoing"})
	if err == nil && len(open) == 0 {
		k.cluster.Compact()
	}
	return err
}

func (k *Kafka) applyRetentionUntilClosed() {
	ticker := time.NewTicker(retentionInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			k.cluster.ApplyRetention()
		case <-k.closing:
			return
		}
	}
}

// Close saves the broker's state and stops it. Stop its clients first.
func (k *Kafka) Close() error {
	k.closeOnce.Do(func() {
		defer k.dir.release()
		close(k.closing)
		k.retention.Wait()
		errorsBefore := k.log.errors.Load()
		k.cluster.Close()
		if k.log.errors.Load() > errorsBefore {
			k.closeErr = fmt.Errorf("%w: it could not save its state in %s; the log says why", ErrUncleanExit, k.dir.root)
			return
		}
		k.closeErr = os.Remove(k.dir.path(runningMarker))
	})
	return k.closeErr
}

// brokerLog passes on kfake's warnings and counts its errors, which is the only
// way to learn that saving failed.
type brokerLog struct {
	log    *zap.SugaredLogger
	errors atomic.Int64
}

func (b *brokerLog) Logf(level kfake.LogLevel, format string, args ...any) {
	switch level {
	case kfake.LogLevelError:
		b.errors.Add(1)
		b.log.Errorf("embedded broker: "+format, args...)
	case kfake.LogLevelWarn:
		b.log.Warnf("embedded broker: "+format, args...)
	default:
	}
}

func orNop(log *zap.Logger) *zap.Logger {
	if log == nil {
		return zap.NewNop()
	}
	return log
}
