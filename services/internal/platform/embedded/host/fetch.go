package host

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
)

// Fetch sends a request and returns the answer's body. Any status but 2xx is an
// error that quotes it.
func Fetch(request *http.Request) ([]byte, error) {
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		return nil, fmt.Errorf("%s%s answered %s: %s", request.Host, request.URL.Path, response.Status, bytes.TrimSpace(body))
	}
	return body, err
}
