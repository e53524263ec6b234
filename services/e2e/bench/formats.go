package main

import (
	"context"
)

const avroSide = "avro"

// Each of these sides is capture with the format of that name.
var formatSides = []string{avroSide, "canal-json-strict", "canal-columns", "debezium-json"}

// formatTarget returns the least share of canal-json's rate that a format is to reach.
func formatTarget(side string) float64 {
	if side == avroSide {
		return 0.8
	}
	return 0.5
}

func drainInFormat(ctx context.Context, t *trial, format string) (result, error) {
	p := &pipeline{trial: t, captureArgs: []string{"--format", format}}
	defer p.close()
	r, err := p.drain(ctx)
	if err != nil {
		return result{}, err
	}
	r.lateRate = 0 // it goes by offsets, which tombstones take too
	return r, t.broker.expectRecords(ctx, t.source.binlog.Changes, p.dataTopic())
}
