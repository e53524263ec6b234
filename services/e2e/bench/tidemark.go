package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/store/mirror"
)

const (
	historyDatabase = "tidemark"
	rowChanges      = historyDatabase + ".history WHERE op IN ('INSERT', 'UPDATE', 'DELETE')"
)

// pipeline is Tidemark's processes in one trial. Without a loader it has no ClickHouse.
type pipeline struct {
	*trial

	capture, loader, quality *testbed.Service
	captureArgs              []string
	clickHouse               *testbed.ClickHouse
	// mirrors is nil unless the loader keeps them.
	mirrors *mirror.Store
}

func drainCapture(ctx context.Context, t *trial) (result, error) {
	p := &pipeline{trial: t}
	defer p.close()
	r, err := p.drain(ctx)
	if err != nil {
		return result{}, err
	}
	return r, t.broker.expectRecords(ctx, t.source.binlog.Changes, p.dataTopic())
}

func drainIntoHistory(ctx context.Context, t *trial) (result, error) {
	p := &pipeline{trial: t}
	defer p.close()
	if err := p.startLoader(ctx); err != nil {
		return result{}, err
	}
	r, err := p.drain(ctx)
	if err != nil {
		return result{}, err
	}
	return r, p.expectHistory(ctx, t.source.binlog.Changes)
}

func (p *pipeline) dataTopic() string { return topic.Namespace(p.namespace).Data(database) }

func (p *pipeline) start(command string, args ...string) (*testbed.Service, error) {
	args = slices.Concat([]string{command, "--kafka", p.broker.Addr, "--namespace", p.namespace}, args, p.tidemarkArgs[command])
	if p.profileFor > 0 {
		args = append(args, "--pprof")
	}
	return testbed.StartService(filepath.Join(p.dir, command+".log"), args...)
}

func (p *pipeline) startCapture() (err error) {
	start := "earliest"
	if p.source.isSnapshot() {
		start = "snapshot"
	}
	p.capture, err = p.start("capture", append(p.captureArgs, "--source", p.source.SourceURL(), "--include", database+".*", "--start", start)...)
	return err
}

func (p *pipeline) startLoader(ctx context.Context, args ...string) (err error) {
	if p.clickHouse, err = testbed.StartClickHouse(ctx, testbed.ClickHouseOptions{Dir: filepath.Join(p.dir, "clickhouse")}); err != nil {
		return err
	}
	if p.loader, err = p.start("loader", append(args, "--clickhouse", p.clickHouse.URL(historyDatabase))...); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, stallLimit)
	defer cancel()
	return p.loader.AwaitReady(ctx)
}

// drain starts capture and times it until every change is committed to Kafka
// and, if there is a loader, durable in ClickHouse and in any mirrors.
func (p *pipeline) drain(ctx context.Context) (result, error) {
	if _, err := testbed.Binary(); err != nil { // so that building is not taken for start-up
		return result{}, err
	}
	clock := p.newStopwatch()
	if err := p.startCapture(); err != nil {
		return result{}, err
	}
	clock.watch("capture", p.capture.Process)
	stages := []gauge{counter(p.capture, "tidemark_capture_changes_total")}
	profiled := map[string]*testbed.Service{strings.Join(append([]string{"capture"}, p.captureArgs...), ""): p.capture}
	if p.loader != nil {
		clock.watch("loader", p.loader.Process)
		clock.pids["clickhouse"] = p.clickHouse.PID()
		side := historySide
		if stages = []gauge{counter(p.loader, "tidemark_loader_rows_total")}; p.mirrors != nil {
			// The counter is the cheaper to poll, and the positions are what the stage goes by.
			side, stages = mirrorSide, append(stages, counter(p.loader, "tidemark_mirror_changes_total"), p.mirrorPosition)
		}
		profiled = map[string]*testbed.Service{side + "-capture": p.capture, side + "-loader": p.loader}
	}

	var profiles errgroup.Group
	if p.profileFor > 0 {
		for name, service := range profiled {
			profiles.Go(func() error { return p.saveProfile(ctx, name, service) })
		}
	}
	r, err := clock.run(ctx, p.broker.endOffsets(p.dataTopic()), stages...)
	return r, errors.Join(err, profiles.Wait())
}

func counter(service *testbed.Service, name string) gauge {
	return func(ctx context.Context) (int64, error) {
		value, err := service.Metric(ctx, name)
		return int64(value), err
	}
}

func (p *pipeline) saveProfile(ctx context.Context, name string, service *testbed.Service) error {
	if err := service.AwaitReady(ctx); err != nil {
		return err
	}
	profile, err := service.Get(ctx, fmt.Sprintf("/debug/pprof/profile?seconds=%.0f", math.Ceil(p.profileFor.Seconds())))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(p.profileDir, 0o750); err != nil {
		return err
	}
	path := filepath.Join(p.profileDir, p.source.binlog.Workload+"-"+name+".prof")
	log.Print("saving ", path)
	return os.WriteFile(path, profile, 0o600)
}

// expectHistory checks that history holds each change once. It waits, because
// the loader's counter includes DDL and so can get there a few rows early.
func (p *pipeline) expectHistory(ctx context.Context, changes int64) error {
	ctx, cancel := context.WithTimeout(ctx, stallLimit)
	defer cancel()
	return p.loader.Await(ctx, func(ctx context.Context) error {
		for _, count := range []string{"count()", "uniqExact(gsn)"} {
			got, err := p.queryNumber(ctx, "SELECT "+count+" FROM "+rowChanges)
			if err == nil {
				err = expectCount("changes in history by "+count, got, changes)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (p *pipeline) queryNumber(ctx context.Context, query string) (int64, error) {
	answer, err := p.clickHouse.Query(ctx, query)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(answer, 10, 64)
}

func (p *pipeline) close() {
	for _, service := range []*testbed.Service{p.capture, p.loader, p.quality} {
		if service != nil {
			service.Kill()
		}
	}
	if p.clickHouse != nil {
		p.clickHouse.Close()
	}
}
