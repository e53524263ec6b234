package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"text/tabwriter"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/tidemark-cdc/tidemark/proto/tidemark/v1/tidemarkv1connect"
	"github.com/tidemark-cdc/tidemark/services/quality"
)

type qualityClient = tidemarkv1connect.QualityServiceClient

// asking makes cmd a command that calls the quality service and prints its answer.
// show returns false if the answer is to make the exit code 1.
func asking[Answer proto.Message](
	o *options, cmd *cobra.Command, ask func(context.Context, qualityClient, []string) (Answer, error), show func(io.Writer, Answer) bool,
) *cobra.Command {
	asJSON := cmd.Flags().Bool("json", false, "print the answer as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := o.qualityClient()
		if err != nil {
			return err
		}
		answer, err := ask(cmd.Context(), client, args)
		if err != nil {
			return o.explainCall(err)
		}
		return printAnswer(cmd, *asJSON, answer, show)
	}
	return o.attach(cmd, clientFlags, dataDirFlags)
}

func printAnswer[Answer proto.Message](cmd *cobra.Command, asJSON bool, answer Answer, show func(io.Writer, Answer) bool) (err error) {
	var good bool
	if asJSON {
		good = show(io.Discard, answer)
		text, marshalErr := quality.JSON.Marshal(answer)
		_, err = cmd.OutOrStdout().Write(append(text, '\n'))
		err = cmp.Or(marshalErr, err)
	} else {
		table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
		good = show(table, answer)
		err = table.Flush()
	}
	if err == nil && !good {
		return errReported
	}
	return err
}

func (o *options) qualityClient() (qualityClient, error) {
	if err := o.useEmbedded(); err != nil {
		return nil, err
	}
	if o.qualityURL = cmp.Or(o.qualityURL, defaultQualityURL); !isWebURL(o.qualityURL) {
		return nil, errors.New("quality must be a URL such as http://quality:8080")
	}
	authorize := connect.UnaryInterceptorFunc(func(next connect.UnaryFunc) connect.UnaryFunc {
		return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
			if o.token != "" {
				request.Header().Set("Authorization", "Bearer "+o.token)
			}
			return next(ctx, request)
		}
	})
	return tidemarkv1connect.NewQualityServiceClient(http.DefaultClient, o.qualityURL, connect.WithInterceptors(authorize)), nil
}

func (o *options) explainCall(err error) error {
	failure, ok := errors.AsType[*connect.Error](err)
	switch {
	case !ok:
		return err
	case failure.Code() == connect.CodeUnauthenticated:
		return fmt.Errorf("%s; set TIDEMARK_API_TOKEN", failure.Message())
	case connect.IsWireError(err):
		return errors.New(failure.Message())
	default:
		return fmt.Errorf("no quality service answers at %s (set --quality, or --data-dir for a running up): %w", o.qualityURL, err)
	}
}
