// The public calls for device memory, streams and events.
#include "support_toy.h"

#include <thimble/device.h>

static void data_goes_through_the_device_in_the_order_of_events(void **state) {
    (void)state;
    thimble_gpu *device = NULL;
    void *memory = NULL;
    void *streams[2];
    void *events[2];
    assert_ok(thimble_gpu_open(0, &device, NULL));
    assert_ok(thimble_gpu_check_current(device, NULL));
    const int sent[] = {1, 2, 3};
    int received[3] = {0};
    assert_ok(thimble_gpu_allocate(device, sizeof sent, &memory, NULL));
    assert_int_equal(thimble_gpu_locate((char *)memory + 1), THIMBLE_DEVICE);
    assert_int_equal(thimble_gpu_locate(sent), THIMBLE_HOST);
    for (int i = 0; i < 2; i++) {
        assert_ok(thimble_stream_create(device, &streams[i], NULL));
        assert_ok(thimble_event_create(device, THIMBLE_EVENT_TIMED, &events[i], NULL));
    }

    assert_ok(thimble_gpu_upload(device, memory, sent, sizeof sent, streams[0], NULL));
    assert_ok(thimble_event_record(device, events[0], streams[0], NULL));
    assert_ok(thimble_stream_wait_event(device, streams[1], events[0], NULL));
    assert_ok(thimble_gpu_download(device, received, memory, sizeof sent, streams[1], NULL));
    assert_ok(thimble_event_record(device, events[1], streams[1], NULL));
    assert_ok(thimble_event_synchronize(device, events[1], NULL));
    assert_memory_equal(received, sent, sizeof sent);
    double milliseconds = -1;
    assert_ok(thimble_event_elapsed(device, events[0], events[1], &milliseconds, NULL));
    assert_true(milliseconds >= 0);

    for (int i = 0; i < 2; i++) {
        thimble_stream_destroy(device, streams[i]);
        thimble_event_destroy(device, events[i]);
    }
    thimble_gpu_free(device, memory);
    thimble_gpu_close(device);
}

static void what_cannot_be_done_is_refused(void **state) {
    (void)state;
    thimble_error error;
    thimble_gpu *device = NULL;
    void *made = &error;
    assert_int_equal(thimble_gpu_open(1000, &device, &error), THIMBLE_ERROR_DEVICE);
    assert_contains(error.message, "no GPU 1000");
    assert_int_equal(thimble_stream_create(device, &made, NULL), THIMBLE_ERROR_ARGUMENT);
    assert_ok(thimble_gpu_open(0, &device, NULL));
    assert_int_equal(thimble_gpu_allocate(device, SIZE_MAX / 1024, &made, NULL),
                     THIMBLE_ERROR_MEMORY);
    assert_null(made);
    assert_int_equal(thimble_event_create(device, 4, &made, NULL), THIMBLE_ERROR_ARGUMENT);
    assert_ok(thimble_gpu_allocate(device, 0, &made, NULL));
    assert_non_null(made);
    thimble_gpu_free(device, made);
    thimble_gpu_close(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(data_goes_through_the_device_in_the_order_of_events),
        cmocka_unit_test(what_cannot_be_done_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
