package canal_test

import (
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/sdk/format/canal"
	"github.com/tidemark-cdc/tidemark/sdk/internal/formattest"
)

var canalJSON = formattest.Format{
	NewEncoder: func() format.Encoder { return new(canal.Encoder) },
	NewDecoder: func() format.Decoder { return new(canal.Decoder) },
}

func TestEveryTypeComesBack(t *testing.T) { canalJSON.RoundTrip(t, nil) }

func BenchmarkFormat(b *testing.B) { canalJSON.Benchmark(b) }
