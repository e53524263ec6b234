package avro_test

import (
	"context"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/sdk/format/avro"
	"github.com/tidemark-cdc/tidemark/sdk/internal/formattest"
)

func singleObject(_ context.Context, _ string, s *avro.Schema) ([]byte, error) {
	return s.SingleObjectFrame(), nil
}

func confluent(context.Context, string, *avro.Schema) ([]byte, error) {
	return avro.ConfluentFrame(7), nil
}

func framed(publish avro.Publish) formattest.Format {
	return formattest.Format{
		NewEncoder: func() format.Encoder { return avro.NewEncoder(publish) },
		NewDecoder: func() format.Decoder { return new(avro.Decoder) },
	}
}

func TestEveryTypeComesBack(t *testing.T) {
	t.Run("single object", func(t *testing.T) { framed(singleObject).RoundTrip(t, nil) })
	t.Run("confluent", func(t *testing.T) { framed(confluent).RoundTrip(t, nil) })
}

func FuzzDecoder(f *testing.F) { framed(confluent).Fuzz(f) }

func BenchmarkFormat(b *testing.B) { framed(singleObject).Benchmark(b) }
