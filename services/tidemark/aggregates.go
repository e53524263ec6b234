package main

import (
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"github.com/tidemark-cdc/tidemark/services/internal/store/aggregate"
	"github.com/tidemark-cdc/tidemark/services/loader"
)

type aggregateOptions struct{ name, query string }

// nextAggregate returns the settings of one more entry of the file's aggregates.
func (o *options) nextAggregate() *pflag.FlagSet {
	a, f := new(aggregateOptions), pflag.NewFlagSet("", pflag.ContinueOnError)
	o.aggregates = append(o.aggregates, a)
	f.StringVar(&a.name, "name", "", "")
	f.StringVar(&a.query, "query", "", "")
	return f
}

// addAggregates also has their tables mirrored.
func (o *options) addAggregates(cfg *loader.Config) error {
	for _, a := range o.aggregates {
		d, err := aggregate.Parse(a.name, a.query)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(cfg.Aggregates, func(other *aggregate.Declaration) bool { return other.Name == d.Name }) {
			return fmt.Errorf("two aggregates are named %s", d.Name)
		}
		cfg.Aggregates = append(cfg.Aggregates, d)
	}
	cfg.Mirror.Patterns = slices.Concat(cfg.Mirror.Patterns, aggregate.Patterns(cfg.Aggregates))
	return nil
}
