// Package apitest holds answers of the HTTP API to its OpenAPI file.
package apitest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
)

// idInPath finds the id in a path, which is always the level after a collection's.
var idInPath = regexp.MustCompile(`^(/api/v1/\w+)/[^/]*`)

// A Contract is a valid OpenAPI file.
type Contract struct{ Doc *openapi3.T }

// Load reads and checks the text of an OpenAPI file.
func Load(text []byte) (Contract, error) {
	doc, err := openapi3.NewLoader().LoadFromData(text)
	if err == nil {
		err = doc.Validate(context.Background())
	}
	if err != nil {
		return Contract{}, fmt.Errorf("load the OpenAPI file: %w", err)
	}
	return Contract{doc}, nil
}

// Check fails the test unless the file describes resp, whose body is given.
func (c Contract) Check(t testing.TB, resp *http.Response, body string) {
	t.Helper()
	req := resp.Request
	item := c.Doc.Paths.Find(idInPath.ReplaceAllString(req.URL.EscapedPath(), "$1/{id}"))
	if item == nil || item.GetOperation(req.Method) == nil {
		t.Fatalf("%s %s is not in the OpenAPI file", req.Method, req.URL)
	}
	err := openapi3filter.ValidateResponse(t.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{
			Request: req, Route: &routers.Route{Spec: c.Doc, Operation: item.GetOperation(req.Method)},
		},
		Status: resp.StatusCode, Header: resp.Header, Body: io.NopCloser(strings.NewReader(body)),
	})
	if err != nil {
		t.Errorf("%s %s: %v", req.Method, req.URL, err)
	}
}
