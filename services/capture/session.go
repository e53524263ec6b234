package capture

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka/produce"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
)

const (
	// kafkaTimeout bounds each exchange with Kafka, and a transaction. A killed
	// capture's open transaction holds readers up for at most this long.
	kafkaTimeout = 20 * time.Second
	// drainTime is how long publishing may go on once the process is told to end.
	drainTime = 10 * time.Second
)

var errRetired = run.Stopf("this source was retired: remove it from the settings, or give the server another source name")

// session takes over the source and publishes until something fails. Nothing is
// repaired within a session: the next one starts from what Kafka has committed.
func (s *source) session(ctx context.Context) error {
	// MySQL comes first, so that a misconfigured newcomer fences nobody.
	mysql, err := ingest.Open(ctx, s.ingest)
	if err != nil {
		return err
	}
	defer mysql.Close()
	if s.lastWriter == nil { // a database that comes or goes later must not stop the source
		mysql.Findings = append(mysql.Findings, s.cfg.checkDatabases(s.ingest, mysql.Tables())...)
	}
	if err := mysql.Findings.Err(); err != nil {
		return err
	}
	first := s.lastWriter == nil
	if first {
		mysql.Findings.LogWarnings(s.log)
	}
	if registry := s.cfg.Formats.Registry; registry != nil {
		if err := registry.Ping(ctx); err != nil {
			return err
		}
	}
	mysql.OnClockLead = s.clockAlarm
	mysql.Requests = s.snapshotRequests

	client, err := kafka.Connect(ctx, s.cfg.Kafka, s.log, append(produce.ClientOptions(), kgo.ProducerBatchMaxBytes(maxRecordBytes))...)
	if err != nil {
		return err
	}
	defer client.Close()
	stored := newState(s.cfg.Kafka, s.ingest, client, s.log)
	if first {
		if err := checkRules(ctx, mysql, stored); err != nil {
			return err
		}
	}
	out, err := s.takeOver(ctx, client, stored)
	if err != nil {
		return err
	}
	from, err := stored.withPieces(ctx, out.committed)
	if err != nil {
		return err
	}
	if err := mysql.Follow(ctx, from.Checkpoint); err != nil {
		return err
	}
	if first {
		mysql.SurveyRules(from.ColumnRules).LogWarnings(s.log)
	}
	out.address = mysql.Address()
	out.selection = mysql.Selection()
	out.selection.TopicNames = s.cfg.TopicNames
	err = s.stream(ctx, mysql, from, out)
	return withWayOn(err, out.committed)
}

// checkRules keeps a newcomer that has lost its column rules from fencing a capture
// that has them. What cannot be read now is checked once the source is taken over.
func checkRules(ctx context.Context, mysql *ingest.Source, stored *state) error {
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	last, _ := peekState(ctx, stored)
	if rules, _ := stored.columnRules(ctx, last); rules != nil && last.GetRetired() == 0 {
		return mysql.CheckRules(rules)
	}
	return nil
}

// takeOver fences any other capture of the source, and returns a publisher that
// carries on from the last checkpoint.
func (s *source) takeOver(ctx context.Context, client *kgo.Client, stored *state) (*publisher, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*kafkaTimeout)
	defer cancel()
	for _, spec := range s.cfg.ownSpecs(s.ingest.Name) {
		if _, err := kafka.Ensure(ctx, client, spec, s.warnings); err != nil {
			return nil, err
		}
	}
	if s.lastWriter != nil {
		last, err := stored.peek(ctx)
		if err != nil {
			return nil, err
		}
		if last.GetRetired() != 0 {
			return nil, errRetired
		}
		if writer := last.GetInstance(); last != nil && writer != s.instance && writer != *s.lastWriter {
			return nil, run.Stopf("another capture has taken this source over, so this one stops; run one capture for each source name and namespace")
		}
	}
	producer, err := produce.Start(ctx, client, s.cfg.Kafka.Namespace.TransactionalID(s.ingest.Name), kafkaTimeout)
	if err != nil {
		return nil, err
	}
	from, routing, err := stored.load(ctx)
	if err != nil {
		return nil, err
	}
	if from.GetRetired() != 0 {
		return nil, errRetired
	}
	s.lastWriter = new(from.GetInstance())
	routes := newRouter(s.cfg, client, s.warnings)
	out := newPublisher(s, producer, routes, from)
	if err := out.claim(ctx); err != nil {
		return nil, err
	}
	return out, routes.restore(ctx, routing, s.cfg.Kafka.Options(s.log))
}

// stream runs the reader, the encoders and the publisher.
func (s *source) stream(ctx context.Context, mysql *ingest.Source, from ingest.State, out *publisher) error {
	// What was read is still published after reading ends.
	publishing, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(drainTime, abandon) })()

	jobs := newPipeline(publishing, out.routes)
	var wait sync.WaitGroup
	var readErr error
	wait.Go(func() {
		readErr = mysql.Stream(reading, from, jobs)
		jobs.close()
	})
	err := out.run(publishing, jobs, func() bool { return !run.IsStop(readErr) })
	stopReading()
	abandon()
	wait.Wait()
	jobs.wait()
	return cmp.Or(err, readErr)
}

func (s *source) clockAlarm(lead time.Duration) {
	s.metrics.clockAlarms.Inc()
	s.warnings.Error("MySQL's clock is far ahead of this machine's, so changes are timed by the latter; set both clocks right", zap.Duration("lead", lead))
}
