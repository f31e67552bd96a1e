import pytest

from envsim.compile.views import views_as_addresses

ROW = "auto row = wrap_with_raii_handle_if_needed(reinterpret_tensor_wrapper(stack, 1, size, stride, 2L*n));  // alias"
OPERAND = """AtenTensorHandle given_handle;
AOTI_TORCH_ERROR_CODE_CHECK(aoti_torch_assign_tensors_out(row, &given_handle));
RAIIAtenTensorHandle given(given_handle);"""


def test_a_kernel_is_given_an_address_in_the_stack():
    code = views_as_addresses(f"{ROW}\nfill((float*)(row.data_ptr()), (float*)(row2.data_ptr()));\n row.reset();")
    assert code.strip() == "fill((float*)(stack.data_ptr()) + (2L*n), (float*)(row2.data_ptr()));"


def test_the_offsets_of_a_view_of_a_view_add_up():
    code = views_as_addresses(f"{ROW}\n{OPERAND}\nread((float*)(given.data_ptr()));")
    assert code.strip() == "read((float*)(stack.data_ptr()) + (2L*n) + (0));"


@pytest.mark.parametrize("meanwhile", ["matmul(row);", "stack.reset();", "stack = other;", "out = std::move(stack);"])
def test_a_view_stays_if_it_is_needed_as_a_tensor_or_to_keep_its_memory(meanwhile):
    code = f"{ROW}\n{meanwhile}\nfill((float*)(row.data_ptr()));"
    assert views_as_addresses(code) == code
