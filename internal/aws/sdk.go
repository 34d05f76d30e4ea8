package aws

import (
	"context"
	"reflect"
)

// all reads every page of a list call. The SDK's paginators are not used
// because they take the client as an interface.
func all[In, Page, Option, Item any](ctx context.Context, call func(context.Context, *In, ...Option) (*Page, error), in *In, items func(*Page) []Item) ([]Item, error) {
	var list []Item
	for {
		page, err := call(ctx, in)
		if err != nil {
			return nil, err
		}
		list = append(list, items(page)...)
		next, sent := cursor(page), cursor(in)
		if val(*next) == "" || val(*next) == val(*sent) {
			return list, nil
		}
		*sent = *next
	}
}

// cursor returns the field of a request or a page that says where to go on.
func cursor(message any) **string {
	fields := reflect.ValueOf(message).Elem()
	field := fields.FieldByName("NextToken")
	if !field.IsValid() {
		field = fields.FieldByName("Marker")
	}
	return field.Addr().Interface().(**string)
}

// val reads an optional field of the SDK.
func val[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

// optional leaves an empty value out of a request.
func optional[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}

// done drops a call's output.
func done[T any](_ T, err error) error { return err }
