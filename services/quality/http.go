package quality

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/proto/tidemark/v1/tidemarkv1connect"
)

const maxRequestBytes = 4 << 20

// JSON is how the plain endpoints, the webhook and the command line spell messages.
var JSON = protojson.MarshalOptions{UseProtoNames: true, EmitUnpopulated: true}

func (q *quality) serve() {
	admit := connect.UnaryInterceptorFunc(func(next connect.UnaryFunc) connect.UnaryFunc {
		return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
			if err := q.admit(request.Header(), request.Any()); err != nil {
				return nil, err
			}
			return next(ctx, request)
		}
	})
	q.telemetry.Handle(tidemarkv1connect.NewQualityServiceHandler(q, connect.WithInterceptors(admit), connect.WithReadMaxBytes(maxRequestBytes)))
	q.telemetry.Handle("GET /v1/ready", plain(q, q.Ready))
	q.telemetry.Handle("GET /v1/cursor", plain(q, q.Cursor))
	q.telemetry.Handle("GET /v1/status", plain(q, q.Status))
	q.telemetry.Handle("GET /v1/incidents", plain(q, q.ListIncidents))
}

func (q *quality) admit(header http.Header, request any) error {
	scheme, token, _ := strings.Cut(header.Get("Authorization"), " ")
	if q.cfg.Token != "" && (!strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare([]byte(token), []byte(q.cfg.Token)) != 1) {
		return connect.NewError(connect.CodeUnauthenticated, errors.New("the bearer token is missing or wrong: it must be quality's api-token"))
	}
	if _, answersAnyway := request.(*tidemarkv1.ReadyRequest); !answersAnyway && !q.started.Load() {
		return connect.NewError(connect.CodeUnavailable, errors.New("quality is starting"))
	}
	return nil
}

var httpStatuses = map[connect.Code]int{
	connect.CodeInvalidArgument: http.StatusBadRequest,
	connect.CodeUnauthenticated: http.StatusUnauthorized,
	connect.CodeNotFound:        http.StatusNotFound,
	connect.CodeUnavailable:     http.StatusServiceUnavailable,
}

// plain serves a method as a GET whose parameters are the request's fields.
func plain[Request any, Pointer interface {
	*Request
	proto.Message
}, Response proto.Message](q *quality, method func(context.Context, Pointer) (Response, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request := Pointer(new(Request))
		var response Response
		var body []byte
		err := q.admit(r.Header, request)
		if err == nil {
			err = fillRequest(request.ProtoReflect(), r.URL.RawQuery)
		}
		if err == nil {
			response, err = method(r.Context(), request)
		}
		if err == nil {
			body, err = JSON.Marshal(response)
		}
		status := http.StatusOK
		if err != nil {
			status, body = describeFailure(err)
		} else if answer, ok := any(response).(*tidemarkv1.ReadyResponse); ok && !answer.GetReady() {
			status = http.StatusServiceUnavailable
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		w.WriteHeader(status)
		_, _ = w.Write(append(body, '\n')) // the client has gone
	})
}

func describeFailure(err error) (status int, body []byte) {
	status, reason := http.StatusInternalServerError, err.Error()
	if refusal, ok := errors.AsType[*connect.Error](err); ok && httpStatuses[refusal.Code()] != 0 {
		status, reason = httpStatuses[refusal.Code()], refusal.Message()
	}
	body, _ = json.Marshal(map[string]string{"code": connect.CodeOf(err).String(), "reason": reason}) // strings always encode
	return status, body
}

// fillRequest refuses what it does not know: a misspelt stage must not pass for the default.
func fillRequest(request protoreflect.Message, query string) error {
	refuse := func(format string, args ...any) error {
		return connect.NewError(connect.CodeInvalidArgument, fmt.Errorf(format, args...))
	}
	parameters, err := url.ParseQuery(query)
	if err != nil {
		return refuse("the query cannot be read: %w", err)
	}
	for name, values := range parameters {
		field := request.Descriptor().Fields().ByName(protoreflect.Name(name))
		for _, value := range values {
			switch {
			case field == nil:
				return refuse("%.40q is not a parameter", name)
			case value == "" || !utf8.ValidString(value):
				return refuse("%s: it is empty, or not UTF-8", name)
			case field.IsList():
				request.Mutable(field).List().Append(protoreflect.ValueOfString(value))
			case len(values) > 1:
				return refuse("%s: it is given more than once", name)
			case field.Kind() == protoreflect.BoolKind:
				on, err := strconv.ParseBool(value)
				if err != nil {
					return refuse("%s: it must be true or false", name)
				}
				request.Set(field, protoreflect.ValueOfBool(on))
			default:
				request.Set(field, protoreflect.ValueOfString(value))
			}
		}
	}
	return nil
}
