// Command bench measures Tidemark against the raw binlog dump and Debezium, on
// the same binlogs and the same broker, and its import against mysqlbinlog.
// It needs Linux and sysbench.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded"
)

// Names of the workloads and sides, as flags and the report give them.
const (
	oltp      = "oltp"
	bulk      = "bulk"
	snapshot  = "snapshot"
	latency   = "latency"
	sortKey   = "sortkey"
	readiness = "readiness"
	importing = "import"

	rawSide      = "raw"
	debeziumSide = "debezium"
	captureSide  = "capture"
	minimalSide  = "minimal"
	historySide  = "history"
	mirrorSide   = "mirror"
	storageSide  = "storage"
)

// drainers has the sides that are timed. Each reads the whole binlog, or every table, once.
var drainers = map[string]func(context.Context, *trial) (result, error){
	rawSide:      drainRaw,
	debeziumSide: drainDebezium,
	captureSide:  drainCapture,
	minimalSide:  drainCapture,
	historySide:  drainIntoHistory,
	mirrorSide:   drainIntoMirror,
	printingSide: drainByPrinting,
	importSide:   drainByImport,
}

type options struct {
	workloads, sides []string
	runs             int
	scale            float64
	cache            bool
	profileDir       string
	latencyFor       time.Duration
	rehearsal        time.Duration
	// tidemarkArgs has further flags for each tidemark command.
	tidemarkArgs map[string][]string
}

// bench has what all measurements share.
type bench struct {
	options

	dir    string
	broker *broker
	report report
	trials int
}

// trial is one run of one side, with a folder and a namespace of its own.
type trial struct {
	*bench

	source    *source
	dir       string
	namespace string
	// profileFor, when not zero, makes this run take CPU profiles of that length.
	profileFor time.Duration
}

func main() {
	embedded.RunChildIfAsked()
	readIfAsked()
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := run(ctx, parseFlags())
	stop()
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func parseFlags() options {
	o := options{tidemarkArgs: map[string][]string{}}
	choiceFlag(&o.workloads, "workloads", "what to measure", oltp, bulk, snapshot, latency, sortKey, readiness, importing, sdk)
	choiceFlag(&o.sides, "sides", "who drains the binlogs (minimal is capture of the same load logged with minimal metadata; "+
		"history is capture and loader into ClickHouse; mirror adds mirrors; storage weighs history after recompression; "+
		"a format's name is capture in that format; the snapshot has only the first three)",
		append([]string{rawSide, debeziumSide, captureSide, minimalSide, historySide, mirrorSide, storageSide}, formatSides...)...)
	flag.IntVar(&o.runs, "runs", 3, "runs of each side, of which the median is reported")
	flag.Float64Var(&o.scale, "scale", 1, "size of the binlogs: 1 is 1M OLTP changes and 2M bulk rows")
	flag.BoolVar(&o.cache, "cache", true, "keep generated binlogs in the user's cache folder, and reuse them")
	flag.StringVar(&o.profileDir, "profile", "", "save Tidemark's CPU profiles in this `folder`, from one more run that is not reported")
	flag.DurationVar(&o.rehearsal, "rehearse", 10*time.Second, "how long each side first runs unreported, to warm the broker")
	flag.DurationVar(&o.latencyFor, "latency-for", 20*time.Second, "length of each latency measurement")
	for _, command := range []string{"capture", "loader"} {
		flag.Func(command+"-flags", "further `flags` for tidemark "+command, func(value string) error {
			o.tidemarkArgs[command] = strings.Fields(value)
			return nil
		})
	}
	flag.Parse()
	return o
}

// choiceFlag defines a comma-separated list of choices, by default all of them.
func choiceFlag(chosen *[]string, name, usage string, choices ...string) {
	*chosen = choices
	all := strings.Join(choices, ",")
	flag.Func(name, usage+": any of "+all+" (default all)", func(value string) error {
		*chosen = strings.Split(value, ",")
		for _, choice := range *chosen {
			if !slices.Contains(choices, choice) {
				return fmt.Errorf("%q is not one of %s", choice, all)
			}
		}
		return nil
	})
}

func run(ctx context.Context, o options) error {
	if o.runs < 1 || o.scale < 0.001 || o.latencyFor < time.Second || flag.NArg() > 0 {
		return errors.New("-runs must be at least 1, -scale 0.001 and -latency-for 1s, and there are no other arguments; see -h")
	}
	dir, err := os.MkdirTemp("", "tidemark-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b := &bench{options: o, dir: dir}
	if !slices.Equal(o.workloads, []string{importing}) {
		if b.broker, err = startBroker(ctx, filepath.Join(dir, "kafka")); err != nil {
			return err
		}
		defer b.broker.close()
	}

	defer b.report.print(os.Stdout) // even after a failure, since runs are slow
	for _, workload := range o.workloads {
		if err := b.measure(ctx, workload); err != nil {
			return fmt.Errorf("%s: %w", workload, err)
		}
	}
	return nil
}

func (b *bench) measure(ctx context.Context, workload string) error {
	switch workload {
	case latency:
		return b.measureLatency(ctx)
	case readiness:
		return b.measureReadiness(ctx)
	case importing:
		return b.measureImport(ctx)
	case sdk:
		return b.measureSDK(ctx)
	case sortKey:
		return b.inTrial(ctx, nil, func(t *trial) error { return compareSortKeys(ctx, t) })
	}
	sides := b.sides
	if workload == snapshot {
		sides = slices.DeleteFunc(slices.Clone(sides), func(side string) bool { return side != rawSide && side != debeziumSide && side != captureSide })
	}
	source, err := b.openSource(ctx, workload, fullMetadata)
	if err != nil {
		return err
	}
	defer source.close()
	if slices.Contains(sides, minimalSide) {
		if source.minimal, err = b.openSource(ctx, workload, minimalMetadata); err != nil {
			return err
		}
		defer source.minimal.close()
	}

	if err := b.rehearse(ctx, source, sides); err != nil {
		return err
	}
	// Sides take turns, so that a slow spell of the machine falls on all alike.
	for run := range b.runs {
		for _, side := range sides {
			if side == storageSide {
				continue
			}
			r, err := b.drain(ctx, source, side, 0)
			if err != nil {
				return err
			}
			log.Printf("%s, %s, run %d of %d: %.0f changes/s", workload, side, run+1, b.runs, r.rate)
			b.report.add(source.binlog, side, r)
			if run == b.runs-1 && b.profileDir != "" && (side == captureSide || side == historySide || side == mirrorSide || slices.Contains(formatSides, side)) {
				if _, err := b.drain(ctx, source, side, r.withStartUp); err != nil {
					return err
				}
			}
		}
	}
	if workload == oltp && slices.Contains(b.sides, storageSide) {
		return b.inTrial(ctx, source, func(t *trial) error { return weighHistory(ctx, t) })
	}
	return nil
}

// rehearse runs each side unreported, until the broker's JVM has compiled the
// paths that its records take. A broker in service has long done so.
func (b *bench) rehearse(ctx context.Context, source *source, sides []string) error {
	for _, side := range sides {
		for spent := time.Duration(0); spent < b.rehearsal && side != storageSide && side != rawSide; {
			log.Printf("%s, %s: rehearsing", source.binlog.Workload, side)
			r, err := b.drain(ctx, source, side, 0)
			if err != nil {
				return err
			}
			spent += r.withStartUp
		}
	}
	return nil
}

func (b *bench) drain(ctx context.Context, source *source, side string, profileFor time.Duration) (r result, err error) {
	if side == minimalSide {
		source = source.minimal
	}
	err = b.inTrial(ctx, source, func(t *trial) error {
		t.profileFor = profileFor
		if slices.Contains(formatSides, side) {
			r, err = drainInFormat(ctx, t, side)
		} else {
			r, err = drainers[side](ctx, t)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", side, err)
		}
		return nil
	})
	return r, err
}

// inTrial calls run, and then removes the topics and files that it left.
func (b *bench) inTrial(ctx context.Context, source *source, run func(*trial) error) error {
	b.trials++
	t := &trial{bench: b, source: source, namespace: fmt.Sprintf("run%d", b.trials)}
	t.dir = filepath.Join(b.dir, t.namespace)
	if err := os.Mkdir(t.dir, 0o700); err != nil {
		return err
	}
	if err := run(t); err != nil {
		return err
	}
	if b.broker == nil {
		return os.RemoveAll(t.dir)
	}
	return errors.Join(b.broker.deleteTopics(ctx), os.RemoveAll(t.dir))
}
