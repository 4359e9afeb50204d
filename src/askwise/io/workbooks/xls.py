"""The marks of a sheet in Excel's format of before 2007."""

import io

from askwise.io.workbooks.marks import BUILT_IN_FORMATS, Marks, formatter


def read_marks(data: bytes, sheet: str) -> Marks:
    import xlrd

    try:
        book = xlrd.open_workbook(file_contents=data, formatting_info=True, on_demand=True, logfile=io.StringIO())
        cells = book.sheet_by_name(sheet)
    except (xlrd.XLRDError, xlrd.compdoc.CompDocError) as error:
        raise ValueError(error) from error
    codes = {key: own.format_str or "" for key, own in book.format_map.items()} | BUILT_IN_FORMATS
    writers = [formatter(codes.get(style.format_key, "")) for style in book.xf_list]
    marks = Marks(merges=[(first, end - 1, column) for first, end, column, _ in cells.merged_cells])
    for row in range(cells.nrows):
        for column, cell in enumerate(cells.row(row)):
            if cell.ctype == xlrd.XL_CELL_ERROR:
                marks.texts[row, column] = xlrd.error_text_from_code[cell.value]
            elif cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE) and (write := writers[cell.xf_index]):
                marks.texts[row, column] = write(cell.value)
    return marks
