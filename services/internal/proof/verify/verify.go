// Package verify compares MySQL's tables with their mirrors while both change, and
// has capture publish again what differs.
//
// MySQL's order of keys is not ClickHouse's, so a chunk is the rows whose keys hash
// alike. MySQL is read once, between two moments at which the mirror has caught up.
// Only the chunks whose checksums differ are then compared row by row, and a row is
// let off if the mirror's changelog shows that it held MySQL's version meanwhile.
package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
	"github.com/tidemark-cdc/tidemark/services/internal/store/mirror"
)

// DefaultWait suits a mirror that keeps up.
const DefaultWait = time.Minute

// Config says where the tables are, and how to compare them.
type Config struct {
	ClickHouse clickhouse.Config
	// Kafka is needed to repair, and to know that an idle replica has been read to its end.
	Kafka   kafka.Config
	Sources []ingest.Config
	// RowsPerSecond limits the reading of MySQL, unless it is zero.
	RowsPerSecond uint32
	// Wait bounds each wait for the mirror or for capture.
	Wait time.Duration
	// MaxKeys is how many differences of each shard are listed.
	MaxKeys int
	Repair  bool

	// Progress, if set, is told often what is being done.
	Progress func(Progress)
	// Found, if set, is told of a shard that differs, before any repair. Its error ends the run.
	Found func(Shard) error
}

// Progress is the state of a run.
type Progress struct {
	Doing string
	// Shard, Rows and MySQL's estimate of them are set while a table is read.
	Shard           change.Name
	Rows, Estimated uint64
}

// verifier is one run.
type verifier struct {
	Config
	store *mirror.Store
	// client is nil until Kafka is needed.
	client *kgo.Client
}

// Run compares the mirrored tables that some patterns name, by logical or physical name.
func Run(ctx context.Context, cfg Config, patterns []change.Pattern) (*Report, error) {
	return RunWhere(ctx, cfg, patterns, func(table, shard change.Name) bool {
		return slices.ContainsFunc(patterns, func(p change.Pattern) bool { return p.Match(table) || p.Match(shard) })
	})
}

// RunWhere compares the shards that a function selects. Each of the required patterns must name one.
func RunWhere(ctx context.Context, cfg Config, required []change.Pattern, selects func(table, shard change.Name) bool) (*Report, error) {
	started := time.Now()
	store, err := mirror.Open(ctx, cfg.ClickHouse)
	if err != nil {
		return nil, err
	}
	v := &verifier{Config: cfg, store: store}
	defer v.close()
	sources, err := v.plan(ctx, selects)
	defer func() {
		for _, s := range sources {
			s.disconnect()
		}
	}()
	if err != nil {
		return nil, err
	}
	var jobs []*job
	for _, s := range sources {
		jobs = append(jobs, s.jobs...)
	}
	for _, p := range required {
		if !slices.ContainsFunc(jobs, func(j *job) bool { return p.Match(j.Table) || p.Match(j.Name) }) {
			return nil, fmt.Errorf("no mirrored table is named %s: check the name, that the table is captured, and that the loader's setting mirror names it", p)
		}
	}
	for _, s := range sources {
		if err := s.work(ctx); err != nil {
			return nil, err
		}
		s.disconnect()
	}
	return reportOf(jobs, started)
}

func reportOf(jobs []*job, started time.Time) (*Report, error) {
	report := &Report{Started: started.UTC(), Finished: time.Now().UTC()}
	for _, j := range jobs {
		if j.Verdict != "" {
			report.Verdict, report.Shards = worse(report.Verdict, j.Verdict), append(report.Shards, j.Shard)
		}
	}
	if len(report.Shards) == 0 {
		return nil, errors.New("there is nothing to compare: neither a source nor the mirror has the table now")
	}
	slices.SortFunc(report.Shards, func(a, b Shard) int {
		return cmp.Or(a.Table.Compare(b.Table), cmp.Compare(a.Source, b.Source), a.Name.Compare(b.Name))
	})
	return report, nil
}

func (v *verifier) close() {
	if v.store.Close(); v.client != nil {
		v.client.Close()
	}
}

func (v *verifier) kafka(ctx context.Context) (client *kgo.Client, err error) {
	if v.client == nil {
		v.client, err = kafka.Connect(ctx, v.Kafka, zap.NewNop())
	}
	return v.client, err
}

func (v *verifier) tell(p Progress) {
	if v.Progress != nil {
		v.Progress(p)
	}
}
